"""Newton's method in float64 on whitened columns, with nothing from the package."""

import numpy as np
from scipy.special import expit, log_ndtr, log_softmax, xlogy


def logistic(z, y):
    z = z[:, 0]
    entropy = xlogy(y, y) + xlogy(1 - y, 1 - y)
    value = y * np.logaddexp(0, -z) + (1 - y) * np.logaddexp(0, z) + entropy
    return value, (1 - y) * expit(z) - y * expit(-z), expit(z) * expit(-z)


def probit(z, y):
    sign = 2 * y - 1
    t = sign * z[:, 0]
    mills = np.exp(-(t**2) / 2 - log_ndtr(t)) / np.sqrt(2 * np.pi)
    return -log_ndtr(t), -sign * mills, np.clip(mills * (mills + t), 0, 1)


def poisson(z, y):
    mean = np.exp(z[:, 0])
    return mean - y * z[:, 0] + xlogy(y, y) - y, mean - y, mean


def gamma(z, y):
    ratio = y * np.exp(-z[:, 0])
    return ratio - 1 - np.log(y) + z[:, 0], 1 - ratio, ratio


def gaussian(z, y):
    return (z[:, 0] - y) ** 2 / 2, z[:, 0] - y, np.ones(len(y))


def tweedie(z, y):
    """With the power 1.5."""
    root = np.exp(z[:, 0] / 2)
    ratio = np.divide(y, root, where=y > 0, out=np.zeros(len(y)))  # A mean can reach 0.
    return 2 * (root - 2 * np.sqrt(y) + ratio), root - ratio, (root + ratio) / 2


def negative_binomial(z, y):
    """With θ = 2."""
    t, trials = z[:, 0] - np.log(2), y + 2
    value = trials * (np.logaddexp(0, t) - np.log(trials / 2)) - y * z[:, 0]
    return value + xlogy(y, y), trials * expit(t) - y, trials * expit(t) * expit(-t)


def multinomial(z, y):
    log_p, own = log_softmax(z, axis=1), np.eye(z.shape[1])[y]
    p = np.exp(log_p)
    curvature = p[:, :, None] * (np.eye(z.shape[1]) - p[:, None, :])
    return -log_p[own > 0], p - own, curvature


def objective(loss, X, y, weight, offset, penalty, coef, intercept):
    """With the scores in extended precision, since their terms may cancel."""
    coef = np.atleast_2d(coef)
    z = (X.astype(np.longdouble) @ coef.T + intercept).astype(float) + offset[:, None]
    with np.errstate(all="ignore"):
        return weight @ loss(z, y)[0] + np.sum(penalty * coef**2) / 2


def whiten(X, penalty):
    """Z = [X 1] T with orthonormal columns, and R with ‖Rβ‖² as the penalty.

    The penalty is one number, or one for each column.
    """
    n, p = X.shape
    root = np.sqrt(penalty * np.ones((1, p))).T
    X_hat = np.column_stack([X - np.median(X, axis=0), np.ones(n)])
    stacked = np.vstack([X_hat, root * np.eye(p, p + 1)])
    length = np.linalg.norm(stacked, axis=0)
    length[length == 0] = 1
    _, singular, axes = np.linalg.svd(np.linalg.qr(stacked / length, mode="r"))
    kept = singular > 1e-13 * singular[0]
    T = axes[kept].T / singular[kept] / length[:, None]
    if p > 100:
        return X_hat @ T, root * T[:-1]
    return (X_hat.astype(np.longdouble) @ T).astype(float), root * T[:-1]


def minimum(loss, X, y, weight, offset, penalty):
    """The least objective found, and the least slope of any row's loss there."""
    Z, R = whiten(X, penalty)
    K = y.max() + 1 if loss is multinomial else 1
    n, m = Z.shape

    def at(beta):
        with np.errstate(all="ignore"):
            value, slope, curvature = loss(Z @ beta + offset[:, None], y)
            value = weight @ value + np.sum((R @ beta) ** 2) / 2
        return value, slope.reshape(n, K), curvature.reshape(n, K, K)

    beta = np.zeros((m, K))
    value, slope, curvature = at(beta)
    for _ in range(100):
        gradient = Z.T @ (weight[:, None] * slope) + R.T @ R @ beta
        H = np.kron(R.T @ R, np.eye(K)).reshape(m, K, m, K)
        for k, j in zip(*np.triu_indices(K), strict=True):
            H[:, k, :, j] += (Z.T * (weight * curvature[:, k, j])) @ Z
            H[:, j, :, k] = H[:, k, :, j]
        H = H.reshape(m * K, -1)
        H += np.diag(1e-15 * (np.trace(H) / len(H) + np.diagonal(H)))
        step = -np.linalg.solve(H, gradient.ravel()).reshape(m, K)
        if K > 1:
            step -= step.mean(axis=1, keepdims=True)
        lengths = (t for t in 0.5 ** np.arange(50) if at(beta + t * step)[0] < value)
        if abs(np.vdot(gradient, step)) < 1e-14 * value or not (t := next(lengths, 0)):
            break
        beta += t * step
        value, slope, curvature = at(beta)
    return value, np.abs(slope).min()
