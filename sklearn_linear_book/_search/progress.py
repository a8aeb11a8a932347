"""A search's tasks, as `sklearn.callback` and `verbose` report them."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from sklearn.callback import CallbackContext

from .._runtime.sklearn_private import callback_metadata
from .folds import Data
from .sklearn_private import BaseSearchCV


@dataclass(frozen=True)
class Task:
    """A part of the search, in the tree of tasks that callbacks see."""

    search: BaseSearchCV
    context: CallbackContext
    label: str = ""

    def subtask(self, name: str, label: str = "", **options: Any) -> "Task":
        context = self.context.subcontext(task_name=name, **options)
        return replace(self, context=context, label=label)

    @contextmanager
    def running(self, data: Data) -> Iterator[None]:
        self.context.call_on_fit_task_begin(**self._arguments(data, "begin"))
        yield
        self.context.call_on_fit_task_end(**self._arguments(data, "end"))

    def passed_on_to(self, model: Any) -> AbstractContextManager[object]:
        """A context in which the model's own fit reports to the search's callbacks."""
        return self.context.propagate_callback_context(model)

    def log(self, outcome: dict[str, Any]) -> None:
        if self.search.verbose > 1:
            seconds = outcome["fit_time"] + outcome["score_time"]
            print(f"{self.label}; score={outcome['test_scores']}; {seconds:.3f} s")

    def _arguments(self, data: Data, moment: str) -> dict[str, object]:
        weight, hook = data.metadata.get("sample_weight"), f"on_fit_task_{moment}"
        metadata = callback_metadata(self.search, weight, hook)
        return {
            "estimator": self.search,
            "X": data.X,
            "y": data.y,
            "metadata": metadata,
        }
