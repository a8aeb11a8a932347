"""Simulated loans, whose errors cost by the amount."""

import numpy as np
import pandas as pd

rng = np.random.default_rng(0)
X = rng.normal(size=(600, 3))
y = np.where(1.5 * X[:, 0] - 2 > rng.logistic(size=600), "bad", "good")
AMOUNT = rng.lognormal(3, 1, 600)
WEIGHT = rng.integers(0, 4, 600)
COSTS = np.zeros((600, 2, 2))  # The classes are "bad" and "good".
COSTS[:, 0, 1], COSTS[:, 1, 0] = AMOUNT, 5.0
TABLE = pd.DataFrame({("good", "bad"): 5.0, ("bad", "good"): AMOUNT})


def decide(p_bad, rows=slice(None)):
    """Refuse a loan if its expected loss is above the expected profit."""
    return np.where(p_bad * AMOUNT[rows] > (1 - p_bad) * 5, "bad", "good")


def losses(predicted, rows=slice(None)):
    return (predicted != y[rows]) * np.where(y[rows] == "bad", AMOUNT[rows], 5.0)
