"""The rows on which each release's saved models were fitted."""

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

X = np.sin(np.outer(np.arange(1, 41), [1, 2.3, 3.7]))
LABELS = np.array(["a", "b", "c"])[
    (X + np.cos(np.arange(120)).reshape(40, 3)).argmax(1)
]
AMOUNTS = np.exp(X[:, 0] + np.cos(np.arange(40)) / 2)
FRAME = pd.DataFrame(
    {
        "size": 10 * X[:, 0],
        "age": 50 + 20 * X[:, 1],
        "home": pd.Categorical(["own", "rent", None, "free"] * 10),
        "shift": np.where(X[:, 2] > 0, "day", "night"),
    }
)


def target(model):
    if getattr(model, "family", None) == "negative_binomial":
        return np.floor(AMOUNTS**2)
    return LABELS if is_classifier(model) else AMOUNTS


def outputs(model, X=X):
    methods = ("predict", "decision_function", "predict_proba", "transform")
    return {name: getattr(model, name)(X) for name in methods if hasattr(model, name)}
