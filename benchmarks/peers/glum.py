from ..timing import Peer


def glm(X, y, family, alpha):
    from glum import GeneralizedLinearRegressor

    def fit(tol):
        return GeneralizedLinearRegressor(
            family=family, alpha=alpha / len(y), l1_ratio=0, gradient_tol=tol
        ).fit(X, y)

    return Peer("glum", fit)
