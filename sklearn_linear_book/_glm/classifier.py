"""The fit that the logit and softmax-margin share. They differ in their loss."""

from abc import abstractmethod
from typing import Any, Self

from .._data.rows import Rows
from .._estimator.fitting import fit_method
from .._estimator.prediction import LinearClassifier, SparseCoefficients
from .._estimator.progress import Progress
from .._estimator.training_rows import classification_rows
from .._solver.solve import solve
from .._validation.classes import Classes
from .estimator import NewtonModel
from .training import Training, TrainingPath


class NewtonClassifier(NewtonModel, SparseCoefficients, LinearClassifier):
    class_weight: Any
    warm_start: bool

    @fit_method()
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            How many copies of each row to count.

        Returns
        -------
        self : object
        """
        rows, classes = classification_rows(
            self, X, y, sample_weight, self.class_weight
        )

        training = self._training(rows, classes, self._strength())
        start = training.start_from(self) if self.warm_start else None

        progress = Progress(self, X, y, sample_weight)
        result = solve(
            training.problem, start, self._settings(), training.reporter(progress)
        )

        self._store(training, result)
        progress.finish(result.stop, self._convergence_fix())
        return self

    def _path(self, X: Any, y: Any, sample_weight: Any) -> TrainingPath:
        rows, classes = classification_rows(
            self, X, y, sample_weight, self.class_weight
        )
        return TrainingPath(self._training(rows, classes, 1.0), self._settings())

    @abstractmethod
    def _training(self, rows: Rows, classes: Classes, strength: float) -> Training: ...

    @abstractmethod
    def _convergence_fix(self) -> str: ...
