"""
Credit risk: odds ratios, then costs
====================================

A lender asks what makes a loan go bad, and whom to refuse when a bad loan costs five
times what a refused good one would have earned. The loans are simulated, so the true
odds ratios are known.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from sklearn_linear_book import NewtonLogit, RescaledClassifier, summary
from sklearn_linear_book.metrics import mean_cost
from sklearn_linear_book.plot import CoefficientDisplay, CostCurveDisplay

rng, n_loans = np.random.default_rng(0), 6000
loans = pd.DataFrame(
    {
        "housing": rng.choice(["owns", "rents", "with family"], n_loans),
        "term in years": rng.integers(1, 7, n_loans),
        "missed payments": rng.poisson(0.5, n_loans),
        "years employed": rng.exponential(5, n_loans),
    }
)
odds = (
    0.05
    * loans["housing"].map({"owns": 1.0, "rents": 1.8, "with family": 1.3})
    * 1.25 ** loans["term in years"]
    * 2.5 ** loans["missed payments"]
    * 0.9 ** loans["years employed"]
)
outcome = np.where(rng.random(n_loans) < odds / (1 + odds), "unpaid", "repaid")
X, X_test, y, y_test = train_test_split(loans, outcome, random_state=0)


def after_encoding(model):
    encode = make_column_transformer(
        (OneHotEncoder(drop="first"), ["housing"]),
        remainder="passthrough",
        verbose_feature_names_out=False,
    )
    return make_pipeline(encode, model)


# %%
# What drives the risk
# --------------------
# Errors and p-values need a fit without a penalty.

logit = after_encoding(NewtonLogit(C=np.inf)).fit(X, y)
print(summary(logit, X, y))
CoefficientDisplay.from_estimator(logit, X, y, exponentiate=True)

# %%
# Whom to refuse
# --------------
# Refusing pays once the chance of no repayment is above 1 / (1 + 5). That threshold
# comes from the costs alone; the curve shows how it does on loans that the fit never
# saw.

costs = pd.DataFrame(
    [[0, 1], [5, 0]], index=["repaid", "unpaid"], columns=["repaid", "unpaid"]
)  # [true, predicted]
lender = after_encoding(RescaledClassifier(cost_matrix=costs)).fit(X, y)
for name, model in {"likeliest outcome": logit, "least expected cost": lender}.items():
    cost = mean_cost(y_test, model.predict(X_test), cost_matrix=costs)
    print(f"{name}: {cost:.3f} per applicant")
CostCurveDisplay.from_estimator(lender, X_test, y_test)
plt.show()
