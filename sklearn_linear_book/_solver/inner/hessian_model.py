"""A Hessian that serves several steps: its rows, its updates, and when it is replaced.

To form H costs many passes over the rows, and a step only one. So H is kept while the
steps make quick progress, and BFGS makes up for its age. The solvers hold H in the form
that they need, as an inverse or as a matrix, and all keep it by these rules.
"""

from typing import Generic, TypeVar

import numpy as np

from ..._model.objective import Point
from .bfgs import SecantPairs

QUICK = 0.1  # A step is quick if its gain is at most this share of the last one's.
NEAR = 1e-3  # A step that gains a smaller share of the objective hardly changes H.
_SHORT_STEP = 0.25  # A step that is cut below this length discredits its Hessian.
_GROWTH = 4  # A sample of this many times the rows has half the error.

Form = TypeVar("Form")


class HessianModel(Generic[Form]):
    def __init__(
        self, share: float = 1.0, most_share: float = 1.0, is_kept_far: bool = False
    ):
        """H is formed from a `share` of the rows, or from all beyond `most_share`.

        With `is_kept_far`, it also outlasts the long steps far from the optimum.
        """
        self.most_share, self.is_kept_far = most_share, is_kept_far
        self.share = share if share <= most_share else 1.0
        self.form: Form | None = None
        self.pairs = SecantPairs()
        self.age = 0  # So many steps were taken since H was formed.
        self.gain = np.inf  # The last step promised this much.

    def keep(self, form: Form | None) -> None:
        self.form, self.age = form, 0

    def is_quick(self, gain: float) -> bool:
        return 0 <= gain <= QUICK * self.gain

    def take_more_rows(self) -> None:
        share = _GROWTH * self.share
        self.share = share if share <= self.most_share else 1.0

    def outlasts(self, before: Point, after: Point, length: float) -> bool:
        """Whether H is kept after a step, of which the share `length` was taken."""
        is_short, self.age = length < _SHORT_STEP, self.age + 1
        if is_short and self.age == 1:  # Even a new Hessian has misled.
            self.take_more_rows()
        is_near = before.value - after.value < NEAR * abs(before.value)
        if is_short or not (is_near or self.is_kept_far):
            self.form = None
            self.pairs.clear()
        return self.form is not None
