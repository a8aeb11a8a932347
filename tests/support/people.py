"""A frame with numbers, text, categories and truth values, for formulas."""

import numpy as np
import pandas as pd


def people(n_rows=300, seed=0):
    rng = np.random.default_rng(seed)
    regions = ["west", "east", "north"]
    return pd.DataFrame(
        {
            "age": rng.uniform(20, 80, n_rows),
            "income": rng.lognormal(3, 0.5, n_rows),
            "visits": rng.poisson(0.8, n_rows).clip(0, 3),
            "sex": rng.choice(["M", "F"], n_rows),
            "region": pd.Categorical(rng.choice(regions, n_rows), regions),
            "smokes": rng.random(n_rows) < 0.3,
        }
    )


def scores(X):
    is_male = (X["sex"] == "M").to_numpy()
    age, income = X["age"].to_numpy(), X["income"].to_numpy()
    return np.sin(age / 15) * (0.5 + is_male) + 0.5 * np.log(income) - 1.5
