"""
Credit risk: from a raw table to a shipped model
================================================

A lender wants a small model whose signs a committee will accept, a rule for whom to
refuse, and a file that runs without Python. The loans are simulated. They have text
columns and gaps, and ten of the columns say nothing.
"""

import matplotlib.pyplot as plt
import numpy as np
import onnxruntime
import pandas as pd
from sklearn.model_selection import train_test_split

from sklearn_linear_book import NewtonLogit, PathSearchCV, RescaledClassifier, summary
from sklearn_linear_book.export import to_onnx
from sklearn_linear_book.inference import anova, marginal_effects
from sklearn_linear_book.metrics import mean_cost
from sklearn_linear_book.plot import CoefficientDisplay, CostCurveDisplay, PathDisplay

rng, n_loans = np.random.default_rng(0), 9000
loans = pd.DataFrame(
    {
        "housing": rng.choice(["owns", "rents", "with family"], n_loans),
        "region": rng.choice(["east", "north", "south", "west"], n_loans),
        "term in years": rng.integers(1, 7, n_loans),
        "missed payments": rng.poisson(0.5, n_loans),
        "years employed": rng.exponential(5, n_loans),
        **{f"rating {k}": rng.normal(size=n_loans) for k in range(1, 10)},
    }
)
odds = (
    0.05
    * loans["housing"].map({"owns": 1.0, "rents": 2.5, "with family": 1.6})
    * 1.25 ** loans["term in years"]
    * 2.5 ** loans["missed payments"]
    * 0.9 ** loans["years employed"]
)
outcome = np.where(rng.random(n_loans) < odds / (1 + odds), "unpaid", "repaid")
loans["region"] = loans["region"].mask(rng.random(n_loans) < 0.05)
X, X_test, y, y_test = train_test_split(loans, outcome, test_size=0.4, random_state=0)

# %%
# Choose a sparse model with known signs
# --------------------------------------
# The weights are for the second class, "unpaid". A missed payment may never lower that
# risk, and a longer employment may never raise it. A bad loan costs five times what a
# refused good one would have earned.
#
# The search finds its own grid. It takes the strongest penalty that the folds cannot
# tell from the best. A few idle ratings stay in, with weights near zero.

signs = ({"missed payments": 0}, {"years employed": 0})  # (lower, upper)
costs = pd.DataFrame(
    [[0, 1], [5, 0]], index=["repaid", "unpaid"], columns=["repaid", "unpaid"]
)  # [true, predicted]
lasso = NewtonLogit(l1_ratio=1, bounds=signs, standardize=True)
lender = RescaledClassifier(lasso, cost_matrix=costs)
search = PathSearchCV(lender, scoring="neg_log_loss", rule="one_se").fit(X, y)
print(summary(search, X, y))
PathDisplay.from_estimator(search, X, y)

# %%
# Whom to refuse
# --------------
# Refusing pays once the chance of no repayment is above 1 / (1 + 5). That threshold
# comes from the costs alone. The curve shows how it does on loans that the fit never
# saw.

likeliest = search.classes_[search.predict_proba(X_test).argmax(axis=1)]
for rule, decisions in {
    "likeliest": likeliest,
    "cheapest": search.predict(X_test),
}.items():
    cost = mean_cost(y_test, decisions, cost_matrix=costs)
    print(f"the {rule} outcome costs {cost:.3f} per applicant")
CostCurveDisplay.from_estimator(search, X_test, y_test)

# %%
# The committee's report
# ----------------------
# P-values need a fit without a penalty, on rows that did not choose the columns. The
# effects are changes in the chance of no repayment, in each column's own units.

fitted = search.best_estimator_.estimator_
used = fitted.coef_names_[fitted.coef_[0] != 0]
kept = pd.Index([name.split("_")[0] for name in used]).unique()  # without the levels
report = NewtonLogit(C=np.inf).fit(X_test[kept], y_test)
print(anova(report, X_test[kept], y_test), end="\n\n")
print(marginal_effects(report, X_test[kept], y_test))
CoefficientDisplay.from_estimator(report, X_test[kept], y_test, exponentiate=True)

# %%
# Ship it
# -------
# The graph holds the levels, the model and the costs. It takes one input for each
# column, with ``""`` for missing text.

session = onnxruntime.InferenceSession(to_onnx(search, X).SerializeToString())
served = X_test.fillna({"region": ""})
labels, _ = session.run(None, {name: served[[name]].to_numpy() for name in served})
print(f"{np.mean(labels == search.predict(X_test)):.0%} of the decisions agree")
plt.show()
