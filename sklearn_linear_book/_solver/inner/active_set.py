"""The exact minimum of a quadratic plus `Terms`, by an active-set method.

On a face, where each weight keeps its sign or rests on a bound, the penalty is smooth
and one Cholesky solve gives the minimum. A weight that would cross an edge leaves the
face. At the face's minimum, those that violate their optimality condition join it.
Unlike coordinate descent, this is as exact on correlated columns as on any.

References
----------
* Nocedal, J. and Wright, S. J. (2006). Numerical Optimization, 2nd ed. Springer.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..._data.arrays import Array
from ..._linalg.refined_cholesky import Products, RefinedCholesky, with_ridge
from ..._model.terms import Terms

_LEAST_JOINING = 16  # or half as many as the face has; of more, most would leave again
_TIE = 1e-10  # a violation of this share of l1 is rounding, as between two duplicates
_PROJECTED_LENGTHS = (1.0, 0.5, 0.25, 0.1)  # tried, to drop many weights at once


@dataclass(frozen=True)
class Quadratic:
    """H in two forms, which must agree: near dependent columns a solve mixes them."""

    matrix: Array  # H
    from_rows: Products  # of the Hessian that the rows give
    coarseness: Array  # see `RefinedCholesky`
    factor: float = 1.0  # H is that Hessian times this factor,
    updates: tuple[tuple[Array, Array], ...] = ()  # plus LR for each pair (L, R).

    def products(self, V: Array) -> tuple[Array, Array]:
        """HV and VᵀHV, with the digits that the matrix has lost."""
        HV, gram = (self.factor * each for each in self.from_rows(V))
        for left, right in self.updates:
            HV += left @ (right @ V)
            gram += (V.T @ left) @ (right @ V)
        return HV, gram

    def times(self, factor: float) -> "Quadratic":
        updates = tuple((factor * left, right) for left, right in self.updates)
        matrix, factor = factor * self.matrix, factor * self.factor
        return replace(self, matrix=matrix, factor=factor, updates=updates)

    def plus(self, left: Array, right: Array) -> "Quadratic":
        """H + LR, for a symmetric product of low rank."""
        matrix = left @ right
        matrix += self.matrix
        return replace(self, matrix=matrix, updates=(*self.updates, (left, right)))


class ActiveSet:
    """Minimises gᵀ(x − θ) + ½ (x − θ)ᵀH(x − θ) + P(x), where g is in H's range."""

    def __init__(self, H: Quadratic, theta: Array, gradient: Array, terms: Terms):
        self.H, self.terms = H, terms
        self.x, self.gradient = theta.copy(), gradient.copy()
        self.diagonal = np.diagonal(H.matrix) + terms.l2
        self.gain = 0.0  # by which the model has fallen
        self.is_solved = self.is_singular = self.is_ill_conditioned = False

    def solve(self, absolute_tol: float) -> "ActiveSet":
        """A gain below `absolute_tol` is rounding, and worth no further round."""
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
            square = self.H.matrix.take(face, 0).take(face, 1)
            square.flat[:: len(face) + 1] += self.terms.l2[face]
            factor = self._factorize(face, square)
            stays = self._slide(face, factor) if factor.is_singular else None
            if stays is None or stays.all():
                stays = self._step(face, square, factor)
            if stays.all():
                return
            face = face[stays]

    def _factorize(self, face: Array, square: Array) -> RefinedCholesky:
        l2 = self.terms.l2[face]

        def products(V: Array) -> tuple[Array, Array]:
            padded = np.zeros((len(self.x), V.shape[1]))
            padded[face] = V
            HV, gram = self.H.products(padded)
            return HV[face], gram

        coarseness = self.H.coarseness[face]
        factor = RefinedCholesky.of(square, with_ridge(products, l2), coarseness)
        self.is_singular |= factor.is_singular
        self.is_ill_conditioned |= bool(factor.weak.size)
        return factor

    def _step(self, face: Array, square: Array, factor: RefinedCholesky) -> Array:
        """Newton's step, or as much of it as pays. Returns which weights stay."""
        x, low, high = self.x[face], self.low[face], self.high[face]
        slope = self.gradient[face] + self.terms.l2[face] * x + self.l1_slope[face]
        step = -factor.solve(slope)
        room = self._room(face, step)
        length = min(room.min(), 1.0)
        gain = -(length - length**2 / 2) * float(slope @ step)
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
        if factor.weak.size:  # the matrix has lost the digits of such a move
            self.gradient += self.H.products(move[:, None])[0][:, 0]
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
        low, high, stays = self.low[face], self.high[face], room > length
        inside = (self.x[face] + length * step).clip(low, high)
        self.x[face] = np.where(stays, inside, np.where(step > 0, high, low))
        return stays
