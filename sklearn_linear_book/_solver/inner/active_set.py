"""The exact minimum of a quadratic plus `Terms`, by an active-set method.

On a face, where each weight keeps its sign or rests on a bound, the penalty is smooth
and one Cholesky solve gives the minimum. A weight that would cross an edge leaves the
face. At the face's minimum, those that violate their optimality condition join it.
Unlike coordinate descent, this is as exact on correlated columns as on any.

References
----------
* Nocedal, J. and Wright, S. J. (2006). Numerical Optimization, 2nd ed. Springer.
"""

from dataclasses import replace

import numpy as np

from ..._data.arrays import Array
from ..._linalg.refined_cholesky import RefinedCholesky
from ..._model.objective import Objective, Point
from ..._model.terms import Terms
from ..._native.active_set import walk_face
from .quadratic import Quadratic

# So many weights may join a face at once, or half as many as it has. Of more, most
# would leave again.
_LEAST_JOINING = 16
_TIE = 1e-10  # A violation of this share of l1 is rounding, as between two duplicates.
_PROJECTED_LENGTHS = (1.0, 0.5, 0.25, 0.1)  # These are tried, to drop many weights.


class ActiveSet:
    """Minimises gᵀ(x − θ) + ½ (x − θ)ᵀH(x − θ) + P(x), where g is in H's range."""

    def __init__(self, H: Quadratic, theta: Array, gradient: Array, terms: Terms):
        self.H, self.terms = H, terms
        self.x, self.gradient = theta.copy(), gradient.copy()
        self.diagonal = np.diagonal(H.matrix) + terms.l2
        self.gain = 0.0  # The model has fallen by this much.
        self.is_solved = self.is_singular = self.is_ill_conditioned = False

    def solve(self, absolute_tol: float) -> "ActiveSet":
        """Move `x` to the minimum. A gain below `absolute_tol` counts as rounding."""
        terms, joining = self.terms, np.zeros(len(self.x))
        for _ in range(100 + 2 * len(self.x)):
            gain = self.gain
            self._minimize_on_face(joining)
            was_useless = (
                joining.any() and self.gain <= gain * (1 + 1e-13) + absolute_tol
            )
            joining = terms.steepest_descent(self.x, self.gradient)
            is_inside = self.terms.is_inside(self.x)
            joining[is_inside | (np.abs(joining) <= _TIE * terms.l1)] = 0.0
            if was_useless or not joining.any():
                self.is_solved = True
                break
            n_joining = max(_LEAST_JOINING, np.count_nonzero(is_inside) // 2)
            promise = joining**2 / (self.diagonal + 1e-300)
            joining[np.argsort(-promise)[n_joining:]] = 0.0
        return self

    def _minimize_on_face(self, joining: Array) -> None:
        face = np.flatnonzero(self.terms.is_inside(self.x) | (joining != 0))
        sign = np.sign(np.where(self.x == 0, joining, self.x))
        self.l1_slope = self.terms.l1 * sign
        self.low, self.high = self.terms.face_limits(sign)
        while len(face):
            factor = self.H.factorize(face, self.terms.l2[face])
            if not isinstance(factor, RefinedCholesky) or factor.is_plain:
                self._walk(face, factor.lower.T * factor.scale)
                return
            self.is_singular |= factor.is_singular
            self.is_ill_conditioned |= bool(factor.weak.size)
            stays = self._slide(face, factor) if factor.is_singular else None
            if stays is None or stays.all():
                stays = self._step(face, factor)
            if stays.all():
                return
            face = face[stays]

    def _slope(self, face: Array) -> Array:
        """The gradient of the whole model on the face, where it is smooth."""
        of_l2 = self.terms.l2[face] * self.x[face]
        return self.gradient[face] + of_l2 + self.l1_slope[face]

    def _walk(self, face: Array, root: Array) -> None:
        """Go to the face's minimum, by one factor from which weights are deleted."""
        x, slope, move = self.x[face], self._slope(face), np.zeros(len(self.x))
        self.gain += walk_face(root, slope, self.low[face], self.high[face], x)
        move[face], self.x[face] = x - self.x[face], x
        self.gradient += self.H.matrix @ move

    def _step(self, face: Array, factor: RefinedCholesky) -> Array:
        """Newton's step, or as much of it as pays. Returns which weights stay."""
        x, low, high = self.x[face], self.low[face], self.high[face]
        slope = self._slope(face)
        step = -factor.solve(slope)
        room = self._room(face, step)
        length = min(room.min(), 1.0)
        gain = -(length - length**2 / 2) * float(slope @ step)
        square = self.H.block(face, self.terms.l2[face])
        for longer in (t for t in _PROJECTED_LENGTHS if t > length):
            move = (x + longer * step).clip(low, high) - x
            rounding = 1e-15 * (np.abs(move) @ np.sqrt(self.diagonal[face])) ** 2
            curvature = move @ square @ move
            if (more := -slope @ move - curvature / 2 - rounding) > gain:
                length, gain = longer, more
                break
        stays = self._advance(face, step, room, length)
        move = np.zeros(len(self.x))
        move[face] = self.x[face] - x
        if factor.weak.size:  # The matrix has lost the digits of such a move.
            self.gradient += self.H.exact_product(move)
        else:
            self.gradient += self.H.matrix @ move
        self.gain += gain
        return stays

    def _slide(self, face: Array, factor: RefinedCholesky) -> Array:
        """Lower the L1 term along dependent columns, which the loss does not see."""
        null, stays = factor.orthonormal_null(), np.ones(len(face), dtype=bool)
        slope = self.l1_slope[face] / factor.scale
        while null.size:
            # Rounding in a column that is not involved would be magnified by its l1.
            null[np.linalg.norm(null, axis=1) < 1e-7] = 0.0
            along = slope @ null
            if (np.abs(along) <= 1e-7 * (np.abs(slope) @ np.abs(null))).all():
                break
            step = -(null @ along) / factor.scale
            room = self._room(face, step)
            first = room.argmin()
            if np.isinf(room[first]):
                break
            self.gain += room[first] * float(along @ along)
            self._advance(face, step, room, room[first])
            stays[first], pivot = False, np.abs(null[first]).argmax()
            null = null - np.outer(null[:, pivot], null[first] / null[first, pivot])
            null = np.delete(null, pivot, axis=1)
        return stays

    def _room(self, face: Array, step: Array) -> Array:
        """The length of the step at which each weight meets an edge."""
        edge = np.where(step > 0, self.high[face], self.low[face])
        never = np.full(len(face), np.inf)
        with np.errstate(over="ignore"):
            return np.divide(edge - self.x[face], step, where=step != 0, out=never)

    def _advance(self, face: Array, step: Array, room: Array, length: float) -> Array:
        """Take that length of the step, up to the edges. Returns which weights stay."""
        low, high, stays = self.low[face], self.high[face], room > length
        inside = (self.x[face] + length * step).clip(low, high)
        self.x[face] = np.where(stays, inside, np.where(step > 0, high, low))
        return stays


def minimize_quadratic(
    objective: Objective, H: Quadratic, point: Point, terms: Terms
) -> ActiveSet:
    """Minimise the model at `point`, which has the gradient of the loss alone."""
    rounding = objective.absolute_tol + 1e-15 * point.value
    if not objective.layout.has_shift:
        return ActiveSet(H, point.theta, point.gradient, terms).solve(rounding)
    # Adding to all classes' scores changes nothing, so hold one class still. A bound on
    # one side only is then lifted, since such a shift can meet it afterwards.
    n_outputs = objective.layout.n_outputs
    largest = np.diagonal(H.matrix)[-n_outputs:].argmax()
    can_shift = terms.is_unpenalised & (np.isinf(terms.lower) | np.isinf(terms.upper))
    is_held = can_shift & (np.arange(len(H.matrix)) % n_outputs == largest)
    bounds = np.where(can_shift, [[-np.inf], [np.inf]], [terms.lower, terms.upper])
    lower, upper = np.where(is_held, point.theta, bounds)
    held = replace(terms, lower=lower, upper=upper)
    model = ActiveSet(H, point.theta, point.gradient, held).solve(rounding)
    excess = (model.x - terms.clip(model.x)).reshape(-1, n_outputs)
    shift = excess.min(axis=1).clip(max=0) + excess.max(axis=1).clip(min=0)
    model.x = terms.clip(model.x - shift.repeat(n_outputs))
    return model
