from ..timing import Peer


def logit(X, y, solver):
    from dask_ml.linear_model import LogisticRegression

    def fit(tol):
        options = {"tol": tol, "max_iter": 100}
        if solver == "admm":  # it stops on tolerances of its own
            options["solver_kwargs"] = {"abstol": tol, "reltol": tol}
        return LogisticRegression(solver=solver, **options).fit(X, y)

    return Peer(f"dask-ml {solver}", fit)
