"""A proximal Newton step for one score per row, with the duality gap at its end.

`_solver/continuation.py` explains the step, and `_solver/inner/dual_gap.py` the gap. θ
has a weight for each of the given columns, and then the intercept.
"""

cimport cython
from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcpy

from .active_set cimport KeptFace
from .column_products cimport Columns
from .columns cimport add_double, blend, model_slopes
from .glm_losses cimport (
    Formula,
    Term,
    fenchel_gap_of_rows,
    formula_named,
    scores_to_slopes,
)
from .terms cimport Terms

import numpy as np


cdef enum:
    BATCH = 512  # So many rows at a time stay in the nearest cache.
    MOST_POINTS = 3  # A model blends at most so many points.
    MOST_ROUNDING = 100  # The model's products may err so many times more than a pass.


@cython.final
cdef class Point:
    """All that a step needs to know at one θ. `gradient` is that of the loss alone."""

    cdef double loss, penalty  # The penalty has the strength 1.
    cdef object values  # This array owns the memory of the vectors below.
    cdef Py_ssize_t size, n_rows
    cdef double *x
    cdef double *gradient
    cdef double *scores
    cdef double *slopes
    cdef double *h

    def __cinit__(self, Py_ssize_t size, Py_ssize_t n_rows):
        self.size, self.n_rows = size, n_rows
        self.values = np.empty(2 * size + 3 * n_rows)
        cdef double[::1] values = self.values
        self.x, self.gradient = &values[0], &values[size]
        self.scores = self.gradient + size
        self.slopes, self.h = self.scores + n_rows, self.scores + 2 * n_rows

    @property
    def theta(self):
        return self.values[: self.size]

    @property
    def curvature(self):
        return self.values[2 * self.size + 2 * self.n_rows :]

    def value(self, double strength):
        return self.loss + strength * self.penalty


@cython.final
cdef class ColumnObjective:
    """A loss of `glm_losses.h` on some columns, plus the terms of θ.

    `formula` has the loss's name and parameter, and `columns` are as in
    `column_products.pyx`. `targets` are y, the weights and the offsets. Every weight
    must be above zero.
    """

    cdef Formula formula
    cdef double parameter
    cdef Columns X
    cdef const double[::1] y, weight, offset
    cdef Terms terms
    cdef Py_ssize_t size, n_rows

    def __init__(self, formula, columns, targets, terms):
        self.formula, self.parameter = formula_named(formula[0]), formula[1]
        self.X, self.terms = Columns(columns), Terms(terms)
        self.y, self.weight, self.offset = targets
        self.size, self.n_rows = self.X.size + 1, self.y.shape[0]
        if not self.weight.shape[0] == self.offset.shape[0] == self.n_rows > 0:
            raise ValueError("The targets, weights and offsets must match.")
        if self.terms.size != self.size:
            raise ValueError("The terms must match the columns and the intercept.")

    def at(self, const double[::1] theta):
        if theta.shape[0] != self.size:
            raise ValueError("The coefficients must match the columns.")
        cdef Point point = Point.__new__(Point, self.size, self.n_rows)
        with nogil:
            memcpy(point.x, &theta[0], self.size * sizeof(double))
            self.evaluate(point, theta)
        return point

    cdef void evaluate(self, Point point, const double[:] theta) noexcept nogil:
        """Fill in the point, which has that θ already."""
        cdef Py_ssize_t n_rows = self.n_rows, last = self.size - 1, i, n
        cdef Term total = Term(0, 0)
        cdef double intercept = theta[last]
        cdef const double *offset = &self.offset[0]
        cdef double *z = point.scores
        for i in range(n_rows):
            z[i] = intercept + offset[i]
        self.X.add_scores(theta, n_rows, z)
        i = 0
        while i < n_rows:
            n = min(<Py_ssize_t> BATCH, n_rows - i)
            memcpy(point.slopes + i, z + i, n * sizeof(double))
            scores_to_slopes(
                self.formula,
                self.parameter,
                n,
                &self.y[i],
                &self.weight[i],
                point.slopes + i,
                point.h + i,
                &total,
            )
            i += n
        point.loss, point.penalty, point.gradient[last] = total.loss, 0, total.slope
        for i in range(last):
            point.gradient[i] = 0
            point.penalty += self.terms.value(i, theta[i])
        self.X.add_transposed(n_rows, point.slopes, point.gradient)


@cython.final
cdef class KeptModel:
    """The quadratic model whose Hessian is H = X̂ᵀ diag(curvature) X̂.

    After a step, `dual` has the model's slopes, which are the gap's dual point.
    """

    cdef readonly object dual
    cdef ColumnObjective objective
    cdef KeptFace face
    cdef const double[::1] curvature
    cdef const double[:, ::1] H
    cdef double[::1] u, x, centre, products
    cdef double most

    def __init__(self, ColumnObjective objective, H, curvature, double most):
        """A dual point may take at most the share `most` off a row's curvature."""
        if H.shape != (objective.size,) * 2 or len(curvature) != objective.n_rows:
            raise ValueError("H and the curvatures must match the objective.")
        self.objective, self.H, self.curvature = objective, H, curvature
        self.face, self.most = KeptFace(H, objective.terms), most
        self.u = self.dual = np.empty(objective.n_rows)
        self.x, self.centre, self.products = np.empty((3, objective.size))

    def step(self, double strength, list points, list shares):
        """The point at the model's minimum, and a bound on its gap, which may be inf.

        The model has the θ, scores, slopes and gradient of Σ shares × points, where
        the shares sum to 1. The search for its minimum starts at the first point.
        """
        cdef ColumnObjective objective = self.objective
        cdef Py_ssize_t size = objective.size, j, k
        cdef double a[MOST_POINTS]
        cdef const double *thetas[MOST_POINTS]
        cdef const double *gradients[MOST_POINTS]
        cdef const double *scores[MOST_POINTS]
        cdef const double *slopes[MOST_POINTS]
        cdef Point point
        if not 0 < len(points) == len(shares) <= MOST_POINTS:
            raise ValueError("A step needs one to three points, with a share each.")
        for k in range(MOST_POINTS):
            point, a[k] = (points[k], shares[k]) if k < len(points) else (points[0], 0)
            if point.size != size or point.n_rows != objective.n_rows:
                raise ValueError("The points must be those of the model's objective.")
            thetas[k], gradients[k] = point.x, point.gradient
            scores[k], slopes[k] = point.scores, point.slopes
        point = Point.__new__(Point, size, objective.n_rows)
        cdef double *x = &self.x[0]
        cdef double *g = &self.products[0]
        cdef const double *D = &self.curvature[0]
        cdef double gap
        with nogil:
            blend(size, a, thetas, &self.centre[0])
            blend(size, a, gradients, g)
            memcpy(x, thetas[0], size * sizeof(double))
            for j in range(size):
                if x[j] != self.centre[j]:
                    add_double(size, x[j] - self.centre[j], &self.H[j, 0], NULL, g)
            self.face.minimize(strength, x, g)
            memcpy(point.x, x, size * sizeof(double))
            objective.evaluate(point, self.x)
            model_slopes(point.n_rows, a, slopes, scores, D, point.scores, &self.u[0])
            gap = self.gap(point, strength, thetas[0])
        return point, gap

    cdef double gap(
        self, Point point, double strength, const double *start
    ) noexcept nogil:
        """The gap by the dual point u, of which `products` is X̂ᵀu by the model.

        The intercept adds no term. It is always in the face, with its exact curvature,
        so that u sums to zero.

        The rounding of Hd grows with the step's length Σ |d_j| ‖x_j‖, and that of a
        pass with the root of the objective. So the step proves nothing if a pass would
        be far more accurate, as on near copies.
        """
        cdef Py_ssize_t i, j, n, first = 0
        cdef double change[BATCH]
        cdef double length = 0, shrink, gap, of_batch
        for j in range(point.size):
            length += sqrt(self.H[j, j]) * (
                fabs(start[j] - self.centre[j]) + fabs(self.x[j] - start[j])
            )
            self.products[j] /= strength
        if not length <= MOST_ROUNDING * sqrt(point.loss + strength * point.penalty):
            return INFINITY
        shrink = self.face.terms.feasible_share(self.x, self.products)
        for j in range(point.size):
            self.products[j] *= shrink
        gap = strength * self.face.terms.fenchel_gap(self.x, self.products)
        cdef const double *u = &self.u[0]
        cdef const double *slopes = point.slopes
        while first < point.n_rows:
            n = min(<Py_ssize_t> BATCH, point.n_rows - first)
            for i in range(n):
                change[i] = shrink * u[first + i] - slopes[first + i]
            fenchel_gap_of_rows(
                self.objective.formula,
                n,
                point.scores + first,
                &self.objective.weight[first],
                point.h + first,
                change,
                self.most,
                &of_batch,
            )
            gap, first = gap + of_batch, first + n
        return gap if gap < INFINITY else INFINITY
