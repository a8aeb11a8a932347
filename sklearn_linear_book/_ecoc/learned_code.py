"""Fitting a decoding to the learners' outputs: the code matrix, then a temperature."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from .._data.arrays import Array
from .._data.rows import Pieces
from .._validation.classes import as_class_rows
from ..softmax_margin import SoftmaxMarginClassifier
from ..svm import CrammerSingerSVM
from .decoding import Decoder, Outputs
from .temperature import fit_temperature

# A code of more entries is learned to a looser tolerance, which costs it no accuracy.
_SMALL_CODE = 1000

_CodeModel: TypeAlias = SoftmaxMarginClassifier | CrammerSingerSVM


@dataclass(frozen=True)
class CodeProblem:
    """Which matrix to learn, for a decoder that does not have it yet."""

    decoder: Decoder
    loss: str
    C: float


@dataclass(frozen=True)
class OutputRows(ABC):
    """The learners' outputs on labelled rows, which serve any number of decodings."""

    # The models that have learned a code here, kept as warm starts for another C.
    _models: dict[tuple[bool, str], _CodeModel] = field(
        default_factory=dict, init=False
    )

    @property
    @abstractmethod
    def totals(self) -> Array:
        """The weight of each row of the code."""

    @abstractmethod
    def arguments(self, use: Callable[[Outputs], Array]) -> tuple[Any, ...]:
        """The arguments of a classifier's `fit`, whose X is `use` of the outputs."""

    @abstractmethod
    def blocks(self, use: Callable[[Outputs], Array]) -> Pieces:
        """Blocks whose X is `use` of the learners' outputs."""

    def learn_code(self, problem: CodeProblem, seed: int) -> Array:
        """The matrix, as the weights of a linear classifier of the outputs.

        The documented objective is twice Crammer-Singer's at C/2, without an intercept.
        """
        decoder = problem.decoder
        options: dict[str, Any] = {"fit_intercept": False, "warm_start": True}
        is_small = decoder.code.size <= _SMALL_CODE
        model: _CodeModel = SoftmaxMarginClassifier(
            tol=1e-8 if is_small else 1e-6, **options
        )
        if problem.loss == "hinge":
            tol = 1e-5 if is_small else 1e-3
            model = CrammerSingerSVM(tol=tol, random_state=seed, **options)
        model = self._models.setdefault((decoder.is_hard, problem.loss), model)
        model.set_params(C=problem.C / 2).fit(*self.arguments(decoder.F))
        return as_class_rows(model.coef_)


@dataclass(frozen=True)
class Fold:
    """Rows to fit the temperature on, and those to learn a matrix on without them."""

    test: OutputRows
    train: OutputRows | None = None  # Without these, the final matrix is used.


@dataclass(frozen=True)
class DecodingRows:
    """What a decoding is fitted on."""

    for_matrix: OutputRows
    folds: list[Fold]
    seed: int

    def learn_code(self, problem: CodeProblem) -> Array:
        return self.for_matrix.learn_code(problem, self.seed)

    def temperature(self, decoder: Decoder, problem: CodeProblem) -> float:
        scores = map(partial(self._scores, decoder, problem), self.folds)
        totals = np.sum([fold.test.totals for fold in self.folds], axis=0)
        return fit_temperature(list(scores), totals)

    def _scores(self, decoder: Decoder, problem: CodeProblem, fold: Fold) -> Pieces:
        """The scores of a fold's test rows, by a matrix learned without them if any."""
        if decoder.learned_code is not None and fold.train is not None:
            # The temperature will divide the scores of the final matrix, so the fold's
            # own is brought to the same size.
            own = fold.train.learn_code(problem, self.seed)
            factor = np.linalg.norm(decoder.learned_code) / (np.linalg.norm(own) or 1.0)
            decoder = replace(decoder, learned_code=factor * own)
        return fold.test.blocks(decoder.scores)
