"""What a fit leaves for the next: along a path, and from one fold to another."""

from dataclasses import dataclass, field, replace

from .._data.arrays import Array
from .._model.hessian import InverseHessian
from .._model.layout import Layout
from .._model.objective import Objective, Point
from .certificate import ExactHessian
from .inner.softmax_steps import SoftmaxSteps
from .inner_solver import is_spare
from .working_set import WorkingSet

_KEPT_ENTRIES = 2**23  # The cache holds Hessians of so many entries in all, or 64 MB.


@dataclass
class WarmStart:
    """A point of the objective, with the costly parts of a similar fit."""

    point: Point
    inverse: InverseHessian | None = None
    exact: ExactHessian | None = None  # Unlike `inverse`, it must be of the same rows.
    working_set: WorkingSet | None = None
    softmax_steps: SoftmaxSteps | None = None  # They hold a float32 copy of the rows.
    needs_float64: bool = False  # Whether the last fit did without those steps.

    def is_all_but_optimal(self, tol: float) -> bool:
        """Whether an estimate of the gap, which proves nothing, calls for no step."""
        if self.inverse is None:
            return False
        gradient, allowed = self.point.gradient, tol * abs(self.point.value)
        return is_spare(gradient, self.inverse.solve(gradient), allowed)

    def take_working_set(self) -> WorkingSet | None:
        """Give up the working set, so that its Hessian is freed once it is outgrown."""
        working_set, self.working_set = self.working_set, None
        return working_set

    def moved(self, old: Objective, new: Objective) -> "WarmStart":
        """The same θ as a start under another penalty, which needs no pass."""
        theta, W = self.point.theta, new.layout.weights(self.point.theta)
        value = self.point.value - old.penalty.value(W) + new.penalty.value(W)
        change = (new.ridge - old.ridge)[:, None] * theta.reshape(new.shape)
        gradient = self.point.gradient + change.ravel()
        point = replace(self.point, value=value, gradient=gradient)
        working_set = self.take_working_set()
        return replace(self, point=point, working_set=working_set)


@dataclass(frozen=True)
class Guide:
    """The fit to similar rows, such as another fold's, at the same strength."""

    theta: Array
    value: float  # This is the objective on its own rows.
    inverse: InverseHessian | None = None


@dataclass
class WarmStartCache:
    """By strength, the fits to the last rows that a path was fitted to."""

    _fits: dict[float, tuple[Layout, Guide]] = field(default_factory=dict)

    def add(self, strength: float, layout: Layout, guide: Guide) -> None:
        if (len(self._fits) + 1) * len(guide.theta) ** 2 > _KEPT_ENTRIES:
            guide = replace(guide, inverse=None)
        self._fits[strength] = layout, guide

    def get(self, strength: float, layout: Layout) -> Guide | None:
        """The fit at that strength, in that layout; None if none has the same shape."""
        if strength not in self._fits:
            return None
        source, guide = self._fits[strength]
        if (source.n_columns, source.n_outputs) != (layout.n_columns, layout.n_outputs):
            return None
        inverse = guide.inverse if layout.has_columns_of(source) else None
        return Guide(layout.translate(guide.theta, source), guide.value, inverse)
