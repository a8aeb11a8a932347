"""A model's distribution of y: its residuals, and its log-likelihood."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from .._data.arrays import Array
from .._data.rows import Block
from .._model.families import Binomial, Family, Tweedie
from .._model.objective import block_scores
from ..links import Link, Log, Logit


@dataclass(frozen=True)
class Likelihood:
    """A family with its link. It holds no rows, so it is cheap to send to a worker."""

    family: Family  # The binomial also stands for the multinomial.
    link: Link
    has_classes: bool = False
    is_logged: bool = False  # Whether the model is for ln y.

    @property
    def ratio_name(self) -> str:
        """What exp(coefficient) is called under this link."""
        if type(self.link) is Logit:
            return "odds_ratio"
        return "rate_ratio" if type(self.link) is Log or self.is_logged else "exp_coef"

    @property
    def is_for_shares(self) -> bool:
        return isinstance(self.family, Binomial) and not self.has_classes

    @property
    def is_for_counts(self) -> bool:
        return not (self.family.has_dispersion or isinstance(self.family, Binomial))

    def residuals(self, beta: Array, block: Block) -> tuple[Array, Array]:
        """Pearson and deviance residuals, at a weight of 1.

        With more than two classes they have no sign.
        """
        z, y = block_scores(block, beta), block.y
        if z.shape[1] > 1:
            surprise = -log_softmax(z, axis=1)[np.arange(len(y)), y]
            return np.sqrt(np.expm1(surprise)), np.sqrt(2 * surprise)
        error, variance = self.family.error_and_variance(self.link, z[:, 0], y)
        deviance = 2 * self.family.half_deviance(self.link, z[:, 0], y).clip(min=0)
        pearson = -error / np.sqrt(np.maximum(variance, 1e-300))
        return pearson, np.copysign(np.sqrt(deviance), pearson)

    def pearson_statistic(self, beta: Array, block: Block) -> float:
        """Σ s (y − μ)² / V(μ)."""
        return float(block.weight @ self.residuals(beta, block)[0] ** 2)

    def n_on_boundary(self, beta: Array, block: Block) -> int:
        """How many means have reached 0 or 1 at a finite η, as by an identity link."""
        if self.has_classes or self.family == Tweedie(0):
            return 0
        eta, y = block_scores(block, beta)[:, 0], block.y
        is_edge = (y == 0) | ((y == 1) & self.is_for_shares)
        is_edge &= np.isfinite(self.link.link(y))
        misses = np.abs(self.link.inverse(eta) - y)[is_edge]
        return int((misses < 1e-7 * max(y.max(), 1e-300)).sum())

    def saturated(self, phi: float, counts_copies: bool, block: Block) -> float:
        """The log-likelihood at μ = y. NaN where no closed form exists."""
        y, s, family = block.y, block.weight, self.family
        if self.has_classes:
            return 0.0
        # This turns the likelihood of ln y into that of y.
        jacobian = float(s @ y if counts_copies else y.sum()) * self.is_logged
        if counts_copies:
            return family.saturated_log_likelihood(y, s, phi) - jacobian
        return family.saturated_log_likelihood_of_means(y, s, phi) - jacobian
