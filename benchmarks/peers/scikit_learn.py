from sklearn.linear_model import GammaRegressor, LogisticRegression, PoissonRegressor
from sklearn.svm import LinearSVC

from ..timing import Peer


def logit(X, y, solver):
    def fit(tol):
        return LogisticRegression(solver=solver, tol=tol, max_iter=10_000).fit(X, y)

    return Peer(f"LogisticRegression {solver}", fit)


def glm(X, y, family, solver):
    regressor = {"poisson": PoissonRegressor, "gamma": GammaRegressor}[family]

    def fit(tol):
        return regressor(alpha=0, solver=solver, tol=tol, max_iter=10_000).fit(X, y)

    return Peer(f"{regressor.__name__} {solver}", fit)


def crammer_singer(X, y):
    def fit(tol):
        return LinearSVC(
            multi_class="crammer_singer", fit_intercept=False, tol=tol, random_state=0
        ).fit(X, y)

    return Peer("LinearSVC", fit)
