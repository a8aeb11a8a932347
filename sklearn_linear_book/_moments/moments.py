"""Weighted counts, means and centred scatter of groups of rows; `+` merges two sets.

References
----------
* Chan, T. F., Golub, G. H. and LeVeque, R. J. (1983). Algorithms for computing the
  sample variance: analysis and recommendations. The American Statistician 37, 242–247.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy import sparse
from scipy.linalg import eigh, qr
from sklearn.utils import gen_batches

from .._data.arrays import Array, aligned, dense
from .._data.dense_matrix import DenseMatrix
from .._data.rows import Block, Rows
from .._linalg.cholesky import equilibrate
from .._linalg.rank import GRAM_ROUNDING
from .._linalg.refined_cholesky import RefinedCholesky
from .._runtime.threads import factorize

_DENSE_QR_FLOPS = 1e8  # Up to this cost, sparse rows may be made dense for a QR.

# Where values repeat, the rounding of a sum grows in step with its length, and hides a
# dependence among the columns. So longer blocks are halved, and their moments merged.
_MAX_GRAM_ROWS = 8192
_MAX_QR_ROWS = 1024


@dataclass(frozen=True)
class Moments:
    count: Array  # (n_groups,)
    mean: Array  # (n_groups, n_features)
    scatter: Array  # Σ_groups Σ_x s (x − μ)(x − μ)ᵀ

    @classmethod
    def of(cls, block: Block, n_groups: int) -> "Moments":
        """For a block whose columns lie near zero, where XᵀX − m μμᵀ is accurate."""
        # The cost of a merge, a dense matrix, must stay below that of the products.
        n_rows, n_features = block.X.shape
        is_cheap = block.X.n_stored > n_features * (n_features + n_groups)
        if n_rows > _MAX_GRAM_ROWS and is_cheap:
            first, second = _halves(block)
            return cls.of(first, n_groups) + cls.of(second, n_groups)
        block = with_aligned_X(block)
        count, mean = _group_means(block, n_groups)
        weight = None if (block.weight == 1).all() else block.weight
        products = block.X.cross_products(weight)
        return cls(count, mean, products - (mean.T * count) @ mean)

    def __add__(self, other: "Moments") -> "Moments":
        count, mean, gap = _merge_means(self, other)
        return Moments(count, mean, self.scatter + other.scatter + gap.T @ gap)

    @property
    def variation(self) -> Array:
        return np.maximum(np.diagonal(self.scatter), 0.0)

    def spectrum(self, factor: Array) -> tuple[Array, Array]:
        """The non-zero eigenpairs of the scatter, standardised by `factor`."""
        return _above_rounding(
            *factorize(eigh, self.scatter * factor * factor[:, None], driver="evd")
        )


@dataclass(frozen=True)
class RootMoments:
    """Moments with the scatter as rootᵀ root.

    That is smaller for wide data, and keeps the digits that squaring would lose.
    """

    count: Array
    mean: Array
    root: Array

    @classmethod
    def of(cls, block: Block, n_groups: int) -> "RootMoments":
        if len(block.y) > max(_MAX_QR_ROWS, 16 * (block.X.shape[1] + n_groups)):
            first, second = _halves(block)
            return cls.of(first, n_groups) + cls.of(second, n_groups)
        count, mean = _group_means(block, n_groups)
        centred = block.X.to_dense() - mean[block.y]
        # What rounding left of the means would look like a column of its own.
        _, drift = _group_means(replace(block, X=DenseMatrix(centred)), n_groups)
        centred -= drift[block.y]
        centred *= np.sqrt(block.weight)[:, None]
        return cls(count, mean + drift, _at_most_square(centred))

    def __add__(self, other: "RootMoments") -> "RootMoments":
        count, mean, gap = _merge_means(self, other)
        root = _at_most_square(np.vstack([self.root, other.root, gap]))
        return RootMoments(count, mean, root)

    @property
    def variation(self) -> Array:
        return np.einsum("ij,ij->j", self.root, self.root)

    def spectrum(self, factor: Array) -> tuple[Array, Array]:
        """As `Moments.spectrum`.

        The SVD of a tall root resolves far smaller values than the scatter would. A
        wide root is solved in the span of its rows, which is quicker.
        """
        root = self.root * factor
        if len(root) >= root.shape[1]:
            _, singular, axes = factorize(np.linalg.svd, root, full_matrices=False)
            kept = singular > 1e-9
            return singular[kept] ** 2, axes[kept].T
        values, left = _above_rounding(*factorize(eigh, root @ root.T, driver="evd"))
        return values, root.T @ (left / np.sqrt(values))

    def principal_root(self) -> Array:
        """The same scatter on its own axes, so that no training row is kept."""
        return factorize(eigh, self.root @ self.root.T, driver="evd")[1].T @ self.root


AnyMoments: TypeAlias = Moments | RootMoments


def with_root(moments: AnyMoments) -> RootMoments:
    """The same moments. A scatter's thin directions are rounding, and are dropped."""
    if isinstance(moments, RootMoments):
        return moments
    scaled, scale = equilibrate(moments.scatter)
    values, axes = factorize(eigh, scaled)
    root = (
        (axes * np.sqrt(values * (values > GRAM_ROUNDING))).T
        * scale
        * (moments.variation > 0)
    )
    return RootMoments(moments.count, moments.mean, root)


def without_rows(moments: AnyMoments) -> AnyMoments:
    """The same moments, with a triangular root, for a model to keep.

    The root of wide data is the centred training rows, which no model should hold.
    """
    if isinstance(moments, Moments) or not np.tril(moments.root, -1).any():
        return moments
    return replace(moments, root=np.asarray(np.linalg.qr(moments.root, mode="r")))


def merged(earlier: AnyMoments | None, later: AnyMoments) -> AnyMoments:
    """The moments of both sets of rows; as a root if either of them is one."""
    if earlier is None:
        return later
    if isinstance(earlier, Moments) and isinstance(later, Moments):
        return earlier + later
    return with_root(earlier) + with_root(later)


def sum_moments(rows: Rows, n_groups: int, as_root: bool = False) -> AnyMoments:
    """The moments of rows whose y holds the indices of their groups."""
    origin = rows.centering_offset()
    moments = centred_moments(rows.shifted(origin), origin, n_groups, as_root)
    return replace(moments, mean=moments.mean + origin * (moments.count > 0)[:, None])


def centred_moments(
    rows: Rows, origin: Array, n_groups: int, as_root: bool
) -> AnyMoments:
    """As `sum_moments`, for shifted rows. The means are left without the `origin`."""
    n, p = rows.n_rows, len(origin)
    stays_sparse = rows.is_sparse and n > p and n * p * p > _DENSE_QR_FLOPS
    form = RootMoments if as_root and not stays_sparse else Moments
    moments: AnyMoments = rows.sum(partial(_moments_of, form, n_groups))
    rows.require_finite(moments.mean, moments.variation)
    if isinstance(moments, RootMoments) or not as_root:
        return moments
    root = refined_scatter(moments, rows, origin).root() * (moments.variation > 0)
    return RootMoments(moments.count, moments.mean, root)


def _moments_of(form: type[AnyMoments], n_groups: int, block: Block) -> AnyMoments:
    return form.of(block, n_groups)


def refined_scatter(
    moments: Moments,
    rows: Rows,
    origin: Array,
    is_centred: bool = True,
    is_float32: Array | bool = False,
) -> RefinedCholesky:
    """A factor of the scatter that is as accurate as a QR of the rows would be.

    The directions that squaring has drowned in rounding are measured on the rows.
    Unless `is_centred`, the moments are about zero, and so hold means of zero.
    """

    def products(V: Array) -> tuple[Array, Array]:
        XtZ, ZtZ, sums = rows.sum(partial(_centred_products, moments.mean @ V, V))
        sums = sums * is_centred
        drift = sums / np.maximum(moments.count, 1e-300)[:, None]  # the means' rounding
        return XtZ - moments.mean.T @ sums, ZtZ - sums.T @ drift

    # A column was rounded at its own size, and a sum of its squares at their size.
    size = np.sqrt(moments.count @ (moments.mean + origin) ** 2)
    coarseness = 1 + size / np.sqrt(moments.variation + 1e-300)
    return RefinedCholesky.of(moments.scatter, products, coarseness, 1e-4, is_float32)


def _centred_products(
    centres: Array, V: Array, block: Block
) -> tuple[Array, Array, Array]:
    """XᵀSZ, ZᵀSZ and each group's sum of SZ, for Z = XV less its group's centre."""
    XtZ, ZtZ, sums = np.zeros_like(V), np.zeros((V.shape[1],) * 2), 0 * centres
    for rows in gen_batches(len(block.y), max(2**19 // V.shape[1], 64)):
        part = block.take(rows)
        Z = part.X.values @ V - centres[part.y]
        weighted = part.weight[:, None] * Z
        XtZ += part.X.values.T @ weighted
        ZtZ += Z.T @ weighted
        sums += _members(part, len(centres)) @ Z
    return XtZ, ZtZ, sums


def overall_mean(count: Array, mean: Array) -> tuple[Array, Array]:
    """The mean of all groups, and each group's mean less that (zero if it is empty)."""
    # Counted from one group's mean, so that a constant column gives exact zeros.
    anchor = mean[count.argmax()]
    apart = (mean - anchor) * (count > 0)[:, None]
    shift = count @ apart / count.sum()
    return anchor + shift, (apart - shift) * (count > 0)[:, None]


def with_aligned_X(block: Block) -> Block:
    """The block with X aligned, since NumPy would copy it anew for each product."""
    X = block.X.in_place
    return block if X is None else replace(block, X=DenseMatrix(aligned(X)))


def _halves(block: Block) -> tuple[Block, Block]:
    middle, end = len(block.y) // 2, len(block.y)
    return block.take(slice(0, middle)), block.take(slice(middle, end))


def _members(block: Block, n_groups: int) -> sparse.csc_array:
    """A row for each group, holding the weights of its members."""
    n_rows = len(block.y)
    return sparse.csc_array(
        (block.weight, block.y, np.arange(n_rows + 1)), shape=(n_groups, n_rows)
    )


def _group_means(block: Block, n_groups: int) -> tuple[Array, Array]:
    count = np.bincount(block.y, block.weight, minlength=n_groups)
    if n_groups == 1:
        return count, (block.weight @ block.X.values)[None] / (count[0] or 1.0)
    members = _members(block, n_groups)
    is_by_rows = block.X.in_place is None or block.X.in_place.flags.c_contiguous
    if not (is_by_rows or n_groups > 32):
        members = members.toarray()
    sums = dense(members @ block.X.values)
    return count, sums / np.where(count > 0, count, 1.0)[:, None]


def _merge_means(a: AnyMoments, b: AnyMoments) -> tuple[Array, Array, Array]:
    """Chan's pairwise update: counts, means, and rows with the scatter it adds."""
    count = a.count + b.count
    share = b.count / np.where(count > 0, count, 1.0)
    apart = b.mean - a.mean
    gap = np.sqrt(a.count * share)[:, None] * apart
    return count, a.mean + share[:, None] * apart, gap[a.count * share > 0]


def _above_rounding(values: Array, vectors: Array) -> tuple[Array, Array]:
    kept = values > GRAM_ROUNDING * max(1.0, values[-1] / 1000)
    return values[kept], vectors[:, kept]


def _at_most_square(root: Array) -> Array:
    """A root of the same scatter, with no more rows than columns."""
    if len(root) <= root.shape[1]:
        return root
    return factorize(qr, root, mode="raw", overwrite_a=True, check_finite=False)[1]
