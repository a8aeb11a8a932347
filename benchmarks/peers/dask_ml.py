from ..timing import Peer


def logit(X, y):
    """Its lbfgs and admm solvers take over a minute here, so they are left out."""
    from dask_ml.linear_model import LogisticRegression

    def fit(tol):
        return LogisticRegression(solver="newton", tol=tol).fit(X, y)

    return Peer("dask-ml newton", fit)
