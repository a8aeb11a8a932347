"""
Insurance claims: exposure, overdispersion and clusters
=======================================================

An insurer asks what drives the number of claims per year. The policies are simulated.
They run for different times, some drivers are riskier than any column shows, and the
vehicles of one fleet share a part of that risk. Telematics has no effect at all.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold

from sklearn_linear_book import GeneralizedLinearModel, PathSearchCV, summary
from sklearn_linear_book.inference import anova, diagnostics

rng, n_fleets = np.random.default_rng(0), 300
fleet = np.repeat(np.arange(n_fleets), 20)
areas = ["country", "town", "city"]  # The others are set against the first.
years = rng.uniform(0.5, 4, len(fleet))
X = pd.DataFrame(
    {
        "area": pd.Categorical(rng.choice(areas, n_fleets)[fleet], areas),
        "telematics": rng.integers(2, size=n_fleets)[fleet],
        "vehicle age": rng.uniform(0, 15, len(fleet)),
        "log years": np.log(years),
    }
)
rate = X["area"].map({"country": 0.3, "town": 0.45, "city": 0.6}).astype(float)
rate *= 1.04 ** X["vehicle age"]
hidden_risk = rng.gamma(3, 1 / 3, n_fleets)[fleet] * rng.gamma(3, 1 / 3, len(fleet))
claims = rng.poisson(years * rate * hidden_risk)

# %%
# A Poisson model, with the exposure as an offset
# -----------------------------------------------
# The offset is a column of X, so it follows its rows into every fold and prediction.
# Read the last line of the table: the counts vary more than Poisson's do.


def model_of(family):
    return GeneralizedLinearModel(family=family, offset_column="log years")


poisson = model_of("poisson").fit(X, claims)
print(summary(poisson, X, claims))

# %%
# Compare models
# --------------
# The negative binomial has by far the lower AIC, so it describes the spread better. On
# held-out fleets the two predict the mean about equally well.

models = {
    "poisson": poisson,
    "negative_binomial": model_of("negative_binomial").fit(X, claims),
}
search = PathSearchCV(
    poisson,
    {"family": list(models)},
    scoring="neg_mean_poisson_deviance",
    cv=GroupKFold(),
).fit(X, claims, groups=fleet)
comparison = {
    "AIC": [summary(model, X, claims).aic for model in models.values()],
    "held-out deviance": -search.cv_results_["mean_test_score"],
}
print(pd.DataFrame(comparison, index=list(models)).round(3))

# %%
# Errors that respect the fleets
# ------------------------------
# Area and telematics are known for 300 fleets, not for 6,000 vehicles. Only errors by
# cluster allow for that.

model, clusters = models["negative_binomial"], {"cov": "cluster", "groups": fleet}
tables = {
    "Poisson": summary(poisson, X, claims),
    "negative binomial": summary(model, X, claims),
    "by fleet": summary(model, X, claims, **clusters),
}
errors = {name: table.to_frame()["stderr"] for name, table in tables.items()}
print(pd.DataFrame(errors).round(4), end="\n\n")
print(anova(model, X, claims, **clusters))

# %%
# Residuals
# ---------
# Under the right family, the mean squared Pearson residual is near 1 at every
# prediction.

print(diagnostics(model, X, claims))
figure, ax = plt.subplots(figsize=(6, 3.5), layout="constrained")
for family, each in models.items():
    rows = pd.DataFrame(
        {"mean": each.predict(X), "square": diagnostics(each, X, claims).pearson ** 2}
    )
    tenths = rows.groupby(pd.qcut(rows["mean"], 10, labels=False)).mean()
    ax.plot(tenths["mean"], tenths["square"], "o-", label=family.replace("_", " "))
ax.axhline(1, color="gray")
ax.set(xlabel="Predicted claims, in tenths", ylabel="Mean squared Pearson residual")
ax.legend()
plt.show()
