from sklearn.linear_model import LogisticRegression

from ..timing import Peer


def logit(X, y, solver):
    def fit(tol):
        return LogisticRegression(solver=solver, tol=tol, max_iter=10_000).fit(X, y)

    return Peer(f"LogisticRegression {solver}", fit)
