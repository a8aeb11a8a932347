"""
A rare class, with probabilities that can be trusted
====================================================

Three in a hundred simulated cases are faults, and a missed fault costs twenty false
alarms. The usual remedies find the faults, but overstate their probability.
``RescaledClassifier`` does both jobs, over a linear model and over a forest.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from scipy.special import expit
from sklearn.base import clone
from sklearn.calibration import CalibrationDisplay
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import log_loss, recall_score
from sklearn.model_selection import train_test_split

from sklearn_linear_book import NewtonLogit, RescaledClassifier
from sklearn_linear_book.metrics import mean_cost

rng = np.random.default_rng(0)
X = rng.normal(size=(40_000, 5))
y = rng.random(len(X)) < expit(1.3 * X[:, 0] + X[:, 1] + 0.7 * X[:, 2] * X[:, 3] - 4.9)
X, X_test, y, y_test = train_test_split(X, y, test_size=0.6, stratify=y, random_state=0)
costs = [[0, 1], [20, 0]]  # [true, predicted]

# %%
# Six models
# ----------
# A logit follows the class shares of its training rows exactly, so they can be counted.
# A forest follows them only in part, so they are measured on held-out rows.

forest = RandomForestClassifier(50, min_samples_leaf=10, random_state=0)
models = {
    "logit": NewtonLogit(),
    "logit, class weights": NewtonLogit(class_weight="balanced"),
    "logit, rescaled": RescaledClassifier(NewtonLogit(), cost_matrix=costs),
    "forest": forest,
    "forest, undersampled": make_pipeline(
        RandomUnderSampler(random_state=0), clone(forest)
    ),
    "forest, rescaled": RescaledClassifier(
        forest,
        strategy="undersample",
        cost_matrix=costs,
        random_state=0,
    ),
}
results = {}
for name, model in models.items():
    decisions, p = model.fit(X, y).predict(X_test), model.predict_proba(X_test)[:, 1]
    results[name] = {
        "faults found": recall_score(y_test, decisions),
        "cost": mean_cost(y_test, decisions, cost_matrix=costs),
        "mean probability": p.mean(),
        "log loss": log_loss(y_test, p),
    }
print(pd.DataFrame(results).T.round(3), end="\n\n")
print(f"The true share of faults is {y_test.mean():.3f}.")

# %%
# Are the probabilities true?
# ---------------------------
# On the diagonal, a probability equals the share of faults among the cases that got it.

figure, axes = plt.subplots(1, 2, figsize=(9, 4), sharey=True, layout="constrained")
for name, model in models.items():
    ax = axes[int(name.startswith("forest"))]
    CalibrationDisplay.from_estimator(
        model, X_test, y_test, n_bins=12, strategy="quantile", name=name, ax=ax
    )
    ax.set(xscale="log", yscale="log", xlim=(1e-3, 1), ylim=(1e-3, 1))
    ax.set(xlabel="Predicted probability", ylabel="Share of faults")
    ax.legend(loc="upper left")
plt.show()
