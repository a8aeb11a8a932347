"""
Newton's method beside gradient descent
=======================================

Both are written out here for logistic regression on one column with an intercept. The
column is not centred, so the loss is a long, narrow valley.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import expit
from sklearn.datasets import load_breast_cancer

from sklearn_linear_book import NewtonLogit
from sklearn_linear_book.plot import ConvergenceDisplay

data = load_breast_cancer()
X, y = data.data[:, :1] / 10, 1 - data.target  # a tumour's radius; 1 if malignant
X_hat = np.column_stack([X, np.ones(len(X))])


def loss(beta):
    z = beta @ X_hat.T
    return (np.logaddexp(0, z) - y * z).sum(axis=-1)


def gradient(beta):
    return X_hat.T @ (expit(X_hat @ beta) - y)


def hessian(beta):
    p = expit(X_hat @ beta)
    return (X_hat.T * p * (1 - p)) @ X_hat


def iterates(step, n_steps):
    path = [np.zeros(2)]
    for _ in range(n_steps):
        path.append(path[-1] - step(path[-1]))
    return np.array(path)


# The curvature is greatest at zero, so a step of one over it always descends.
rate = 1 / np.linalg.eigvalsh(hessian(np.zeros(2)))[-1]
descent = iterates(lambda beta: rate * gradient(beta), 10_000)
newton = iterates(lambda beta: np.linalg.solve(hessian(beta), gradient(beta)), 7)

# %%
# The estimator takes the same steps
# ----------------------------------

model = NewtonLogit(C=np.inf, solver="cholesky", store_iterates=True).fit(X, y)
stored = np.column_stack([model.history_["coef"][:, 0], model.history_["intercept"]])
np.testing.assert_allclose(stored[:6], newton[1:7])
print(stored.round(4))
ConvergenceDisplay.from_estimator(model)

# %%
# The two paths
# -------------
# Gradient descent soon reaches the valley, and then creeps along it. Near the optimum,
# each of Newton's steps doubles the number of correct digits.

_, (left, right) = plt.subplots(1, 2, figsize=(10, 4.2), layout="constrained")
w, b = np.meshgrid(np.linspace(-1, 13, 120), np.linspace(-18, 1, 120))
excess = loss(np.dstack([w, b])) - model.objective_
left.contour(w, b, excess, np.geomspace(1, 1000, 8), colors="lightgray", zorder=0)
left.plot(*newton.T, "o-", label="Newton")
left.plot(*descent.T, ".-", markevery=500, label="gradient descent, every 500th")
left.set(xlabel="Slope", ylabel="Intercept")
left.legend()
for path in (newton, descent):
    excess = np.maximum(loss(path[1:]) - model.objective_, 1e-13)
    right.loglog(np.arange(1, len(path)), excess, ".-" if path is newton else "-")
right.set(xlabel="Step", ylabel="Loss above its minimum")
plt.show()
