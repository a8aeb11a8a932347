"""The history of an iterative fit, its callbacks, and the warning if it stops short."""

from collections import defaultdict
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, Protocol

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._data.arrays import Array
from .._runtime.sklearn_private import Interval, callback_metadata
from .._runtime.stop import Stop
from .._runtime.warn import warn
from .columns import KeptColumns
from .protocol import Attributes

ITERATION_CONSTRAINTS = {
    "fit_intercept": ["boolean"],
    "tol": [Interval(Real, 0, None, closed="neither")],
    "max_iter": [Interval(Integral, 1, None, closed="left")],
    "warm_start": ["boolean"],
    "store_iterates": ["boolean"],
}


class Iterative(Protocol):
    """An estimator whose solver takes steps."""

    tol: float
    store_iterates: bool
    history_: dict[str, Array]
    n_iter_: int
    converged_: bool

    def _init_callback_context(self, *, max_subtasks: int | None) -> Any: ...


def store_history(
    estimator: Iterative,
    history: dict[str, Array],
    stop: Stop,
    advice: str,
    n_iter: int | None = None,
) -> None:
    """Record how the fit went, and warn with the advice if it stopped short."""
    estimator.history_ = history
    estimator.n_iter_ = n_iter or len(history.get("objective", ()))
    estimator.converged_ = stop is Stop.CONVERGED
    name = type(estimator).__name__
    if stop is Stop.MAX_ITER:
        warn(
            f"{name} did not converge in {estimator.n_iter_} iterations. Raise "
            f"max_iter, or {advice}.",
            ConvergenceWarning,
        )
    elif stop is Stop.STALLED:
        warn(
            f"{name} did not converge: its solver stalled before it reached "
            f"tol={estimator.tol:g}. Raise tol, or {advice}.",
            ConvergenceWarning,
        )


def with_all_columns(attributes: Attributes, kept: KeptColumns) -> Attributes:
    """The same attributes, with `coef_` widened from the kept columns to those of X."""
    if "coef_" not in attributes:
        return attributes
    return attributes | {"coef_": kept.widen(attributes["coef_"])}


class History:
    """The figures after each iteration, and the coefficients if they are wanted."""

    def __init__(self, kept: KeptColumns, stores_iterates: bool):
        self.kept, self._stores_iterates = kept, stores_iterates
        self._figures: dict[str, list[float]] = defaultdict(list)
        self._iterates: dict[str, Array] = {}

    def iteration(self, model: Callable[[], Attributes], **figures: float) -> bool:
        """Record one iteration, and say whether to stop.

        `model` gives the fitted attributes at this iterate, with `coef_` on the kept
        columns. It is called only on demand.
        """
        for name, figure in figures.items():
            self._figures[name].append(figure)
        if self._stores_iterates:
            attributes = model()
            for name in (
                "coef_" if "coef_" in attributes else "dual_coef_",
                "intercept_",
            ):
                self._append(name, np.asarray(attributes[name]))
        return False

    def _append(self, name: str, iterate: Array) -> None:
        """The array grows in place, since stacking a list would double the memory."""
        stack = self._iterates.setdefault(name, np.empty(0))
        stack.resize((len(stack) + 1, *iterate.shape), refcheck=False)
        stack[-1] = iterate

    def arrays(self) -> dict[str, Array]:
        """What becomes `history_`. No iteration may follow."""
        history = {name: np.array(values) for name, values in self._figures.items()}
        for name, stack in with_all_columns(self._iterates, self.kept).items():
            history["intercept" if name == "intercept_" else "coef"] = stack
        return history


class Progress(History):
    """A history that is also reported through `sklearn.callback`."""

    def __init__(
        self,
        estimator: Iterative,
        X: Any,
        y: Any,
        sample_weight: Any,
        kept: KeptColumns,
    ):
        super().__init__(kept, estimator.store_iterates)
        self.begin, self.end = (
            {"estimator": estimator, "X": X, "y": y}
            | {"metadata": callback_metadata(estimator, sample_weight, hook)}
            for hook in ("on_fit_task_begin", "on_fit_task_end")
        )
        self.context = estimator._init_callback_context(max_subtasks=None)
        self.context.call_on_fit_task_begin(**self.begin)

    def iteration(self, model: Callable[[], Attributes], **figures: float) -> bool:
        super().iteration(model, **figures)
        task = self.context.subcontext(task_name="iteration")
        task.call_on_fit_task_begin(**self.begin)
        return task.call_on_fit_task_end(
            **self.end,
            reconstruction_attributes=lambda: with_all_columns(model(), self.kept),
        )

    def finish(self) -> None:
        """Tell the callbacks that the estimator is fitted."""
        self.context.call_on_fit_task_end(**self.end, reconstruction_attributes={})
