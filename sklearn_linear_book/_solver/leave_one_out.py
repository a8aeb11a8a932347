"""Each row's scores as if it had been left out, by one Newton step from the full fit.

Without row i the gradient at the optimum is −x̂_i g_i, and the Hessian H − x̂_i D_i x̂_iᵀ,
where g_i and D_i are the derivatives of its loss in its scores z_i. With the leverage
Q_i = x̂_iᵀH⁻¹x̂_i, Woodbury's identity turns the step into

    z_i ← z_i + (I − Q_i D_i)⁻¹ Q_i g_i

For least squares under a ridge that is exact: the residual becomes e_i / (1 − h_i).
With L1 or bounds, only the weights that are free to move take part. A row with
the leverage 1 has no such step, and `step_error.py` tells which others to distrust.

References
----------
* Rad, K. R. and Maleki, A. (2020). A scalable estimate of the out-of-sample prediction
  error via approximate leave-one-out cross-validation. Journal of the Royal Statistical
  Society, Series B 82, 965–996.
* Allen, D. M. (1974). The relationship between variable selection and data
  augmentation and a method for prediction. Technometrics 16, 125–127.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.linalg import eigh, null_space, qr, svd

from .._data.arrays import ROUNDING, Array, batches, dense
from .._data.dense_matrix import DenseMatrix
from .._data.memory_rows import MemoryRows
from .._data.rows import Block
from .._linalg.refined_cholesky import RefinedCholesky, with_ridge
from .._model.losses import Loss
from .._model.objective import Objective, block_scores
from .._model.terms import Terms
from .._runtime.limits import require_side
from .step_error import RowSteps, rows_to_refit

_LOST_DIGITS = 1e-10  # 1 − h is kept above this, where it still has some digits.
_ALONE = 1e-7  # With 1 − h below this, a row determines a weight by itself.
# Strengths within this factor share one decomposition, which loses as much precision.
_RIDGE_SPAN = 1e8
_BATCH_ENTRIES = 2**18  # A batch of whitened rows has about so many entries.


@dataclass(frozen=True)
class LeftOut:
    # w·x + b for the rows that have weight, with a column for each output or target.
    scores: Array
    needs_refit: Array  # This masks the rows whose scores are not to be trusted.


def one_step(objective: Objective, theta: Array) -> LeftOut:
    """The scores of each row after the step that leaves it out of the optimum θ."""
    if not objective.is_by_entry:
        raise ValueError('cv="loo" has no step for this penalty. Use cv=5.')
    beta = theta.reshape(objective.shape)
    is_free = objective.terms.is_inside(beta.T).T
    columns = np.flatnonzero(is_free[:-1].any(axis=1) | beta[:-1].any(axis=1))
    if len(columns) < len(beta) - 1:
        objective, beta = objective.on_columns(columns), beta[np.append(columns, -1)]
    objective, beta = _in_row_space(objective, beta)
    whitening = _whitening(objective, beta)
    terms = objective.terms.flat(beta.shape[1])
    parts = objective.rows.sum(
        partial(_stepped, objective.loss, terms, beta, whitening)
    )
    scores, errors, losses = zip(*parts, strict=True)
    total = sum(losses) + objective.absolute_tol
    return LeftOut(np.concatenate(scores), rows_to_refit(np.concatenate(errors), total))


def ridge_residuals(
    objective: Objective, strengths: Sequence[float], betas: Sequence[Array]
) -> Iterator[LeftOut]:
    """Least squares under a ridge, from the strongest down. β has a column per target.

    With TᵀH₀T = I and TᵀPT diagonal, one product XT gives each strength's leverages.
    """
    rows, start = objective.rows, 0
    ridge = objective.penalty.even_ridge
    if ridge is not None and rows.n_features + 1 >= rows.n_rows:
        yield from _wide_ridge_residuals(objective, [ridge * s for s in strengths])
        return
    # So many strengths share a product, since their scores then fit in a quarter of X.
    n_together = max(rows.n_stored // 4, 2**22) // (rows.n_rows * betas[0].shape[1])
    while start < len(strengths):
        some = np.array(strengths[start : start + max(n_together, 1)])
        some = some[: np.append(some * _RIDGE_SPAN >= some[0], False).argmin()]
        beta = np.hstack(betas[start : start + len(some)])
        weakest = objective.at_strength(some.min())
        weakest, beta = _in_row_space(weakest, beta)
        one_target = replace(weakest, rows=weakest.rows.mapped(_without_targets))
        T = _whitening(one_target, np.zeros(weakest.shape))[:, 0]
        # Along each axis, the ridge makes up that share of H₀.
        shares, axes = eigh((T.T * weakest.terms.l2) @ T)
        growth = some / some.min() - 1 if some.min() else 0 * some
        inverse = 1 / (1 + np.outer(shares.clip(0, 1), growth))
        parts = weakest.rows.sum(partial(_ridge_stepped, beta, T @ axes, inverse))
        for k in range(len(some)):
            scores = np.concatenate([scores[:, k] for scores, _ in parts])
            yield LeftOut(scores, np.concatenate([alone[:, k] for _, alone in parts]))
        start += len(some)
        del parts  # This frees them before the next are made.


def _wide_ridge_residuals(
    objective: Objective, ridges: Sequence[float]
) -> Iterator[LeftOut]:
    """On wide X both e and 1 − h vanish with the ridge, so it is cancelled from them:

    e_i / (1 − h_i) = (G⁻¹y)_i / (G⁻¹)_ii,    G = XXᵀ + ridge I
    """
    block = _whole(_in_row_space(objective, np.zeros(objective.shape))[0])
    root = np.sqrt(block.weight)[:, None]
    basis = null_space(root.T) if objective.layout.fit_intercept else np.eye(len(root))
    left, singular, _ = svd(basis.T @ (root * block.X.to_dense()))
    U, squares = basis @ left, np.pad(singular**2, (0, len(left) - len(singular)))
    rotated = U.T @ (root * block.y)
    for ridge in ridges:
        of_G = squares + ridge
        # G is singular where rows repeat and there is no ridge.
        if of_G.min() <= _LOST_DIGITS**2 * of_G.max():
            yield LeftOut(block.y.copy(), np.ones(len(root), dtype=bool))
            continue
        residuals = (U / of_G) @ rotated / (root * (U**2 @ (1 / of_G))[:, None])
        yield LeftOut(block.y - residuals, np.zeros(len(root), dtype=bool))


def _whole(objective: Objective) -> Block:
    assert isinstance(objective.rows, MemoryRows)  # The search has refused Dask.
    return objective.rows.whole()


def _without_targets(block: Block) -> Block:
    return replace(block, y=np.zeros(len(block.y)))


def _in_row_space(objective: Objective, beta: Array) -> tuple[Objective, Array]:
    """Under a plain ridge, wide X can be rotated on as many columns as it has rows."""
    rows = objective.rows
    is_even = objective.penalty.even_ridge is not None
    is_wide = is_even and rows.n_features > rows.n_rows
    side = (rows.n_rows if is_wide else rows.n_features) * objective.loss.n_outputs
    require_side(side, 'The Hessian that cv="loo" inverts', "Use cv=5.")
    if not is_wide:
        return objective, beta
    block = _whole(objective)
    wide = block.X.values
    if block.X.is_sparse:
        squares, left = eigh(dense(wide @ wide.T))
        kept = squares > squares[-1] * len(squares) * ROUNDING
        left, length = left[:, kept], np.sqrt(squares[kept])
        X, W = left * length, (left / length).T @ (wide @ beta[:-1])
    else:
        basis, triangle = qr(wide.T, mode="economic")
        X, W = triangle.T, basis.T @ beta[:-1]
    rows = MemoryRows(replace(block, X=DenseMatrix(X)), objective.loss.n_outputs)
    layout = objective.layout.for_another_X(np.zeros(len(W)))
    rotated = replace(objective, rows=rows, layout=layout)
    return rotated, np.vstack([W, beta[-1]])


def _whitening(objective: Objective, beta: Array) -> Array:
    """T with TTᵀ = H⁻¹ on the free weights, indexed [feature, output, direction]."""
    is_free = objective.terms.is_inside(beta.T).T
    hessian = objective.without_penalty().hessian(beta.ravel())
    of_loss = hessian.of_loss()
    of_intercepts = np.diagonal(of_loss[-1, :, -1, :])
    # Rows of β that nothing restrains make H singular along a softmax's shift. Beside
    # nearly dependent columns, rounding would pass that off as a weak direction.
    can_shift = objective.terms.is_free
    is_free[can_shift] &= objective.layout.free_entries(of_intercepts)[can_shift]
    flat = is_free.ravel()
    l2 = objective.terms.flat(beta.shape[1]).l2[flat]
    square = of_loss.reshape(flat.size, -1)[np.ix_(flat, flat)] + np.diag(l2)
    products = with_ridge(partial(hessian.free_products, is_free), l2)
    T = np.zeros((0, 0))
    if flat.any():
        coarseness = hessian.coarseness(of_intercepts, np.diagonal(square), is_free)
        T = RefinedCholesky.of(square, products, coarseness).whitening()
    whitening = np.zeros((*beta.shape, T.shape[1]))
    whitening[is_free] = T
    return whitening


def _stepped(
    loss: Loss, terms: Terms, beta: Array, whitening: Array, block: Block
) -> list[tuple[Array, Array, float]]:
    """The scores after the step, each row's error, and the loss that is sure."""
    T = whitening.reshape(beta.size, -1)
    variances = np.square(T).sum(axis=1)
    n_outputs, parts = loss.n_outputs, []
    size = max(_BATCH_ENTRIES // max(whitening[0].size, 1), 16)
    for rows in batches(len(block.y), size):
        part = block.take(rows)
        z = block_scores(part, beta)
        value, g = loss.evaluate(z, part.y, part.weight)
        curvature = loss.curvature(z, part.y, part.weight)
        U = part.X.scores(whitening.reshape(len(beta), -1))
        U = U.reshape(len(z), n_outputs, -1)
        Q = U @ U.transpose(0, 2, 1)
        QD = np.stack([curvature.times(Q[:, k]) for k in range(n_outputs)], axis=1)
        rest = (1 + _LOST_DIGITS) * np.eye(n_outputs) - QD
        step = np.linalg.solve(rest, Q @ g[:, :, None])[:, :, 0]
        pull = g + curvature.times(step)  # θ moves by H⁻¹x̂ times this.
        weight_step = np.einsum("ik,ikm->im", pull, U) @ T.T
        steps = RowSteps(loss, part, z, step, weight_step)
        errors, rises = steps.errors(beta.ravel(), terms, variances)
        errors[_is_alone(QD)] = np.inf
        total = value + rises[np.isfinite(errors)].sum()
        parts.append((part.X.scores(beta) + step, errors, total))
    return parts


def _is_alone(QD: Array) -> Array:
    """Which rows have a leverage of 1."""
    # The trace bounds the largest eigenvalue.
    leverage = np.trace(QD, axis1=1, axis2=2)
    if (is_high := leverage > 1 - _ALONE).any():
        leverage[is_high] = np.linalg.eigvals(QD[is_high]).real.max(axis=1)
    return leverage > 1 - _ALONE


def _ridge_stepped(
    beta: Array, axes: Array, inverse: Array, block: Block
) -> list[tuple[Array, Array]]:
    """y − e / (1 − h), indexed [row, strength, target]; and where h is 1."""
    U = block.X.scores(axes)
    rest = 1 - block.weight[:, None] * (np.square(U, out=U) @ inverse)
    y, z = block.y[:, None, :], block.X.scores(beta)
    residuals = y - z.reshape(len(y), inverse.shape[1], -1)
    residuals /= np.maximum(rest, _LOST_DIGITS)[:, :, None]
    return [(np.subtract(y, residuals, out=residuals), rest < _ALONE)]
