"""A small simulated frame with factors, and the encoder that stands for them."""

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.preprocessing import OneHotEncoder

FACTORS = ["ward", "sex", "diet"]


def clinic(n_rows=400, seed=0):
    """The frame, and a noisy score that depends on all of it. `diet` has gaps."""
    rng = np.random.default_rng(seed)
    ward, sex, diet = (rng.integers(size, size=n_rows) for size in (4, 2, 3))
    X = pd.DataFrame(
        {
            "ward": np.array(["north", "east", "west", "south"])[ward],
            "age": rng.uniform(20, 90, n_rows).round(),
            "sex": np.array(["m", "f"])[sex],
            "smokes": rng.random(n_rows) < 0.3,
            "dose": rng.lognormal(0, 0.3, n_rows),
            "diet": pd.array(np.array(["plain", "lean", None])[diet], "str"),
        }
    )
    effects = np.array([0, 0.8, -0.5, 0.3])[ward] + 0.5 * sex - 0.4 * diet
    trend = (X["age"] - 55) / 40 + 0.4 * X["smokes"] - 0.3 * X["dose"]
    return X, effects + trend.to_numpy() + rng.logistic(size=n_rows)


def encoder(X, **options):
    """It leaves the columns in their order."""
    one_hot = OneHotEncoder(sparse_output=False, **options)
    parts = [(c, one_hot if c in FACTORS else "passthrough", [c]) for c in X]
    return ColumnTransformer(parts, verbose_feature_names_out=False)
