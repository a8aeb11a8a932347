"""What the user assumes about the rows: their weights, variance and independence."""

from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
from sklearn.utils import check_scalar

from .._data.arrays import Array
from .._data.rows import Block

_CHOICES = {
    "weights": ("auto", "frequency", "precision", "sampling"),
    "cov": ("model", "robust", "HC1", "HC3", "cluster"),
    "ci": ("wald", "profile"),
}


@dataclass(frozen=True)
class Assumptions:
    weights: str
    cov: str
    dispersion: str | float
    ci: str
    level: float
    class_factors: Array | None = None  # These come from the model's class_weight.

    def check(self, groups: object) -> None:
        for name, choices in _CHOICES.items():
            if not (isinstance(value := getattr(self, name), str) and value in choices):
                shown = repr(value) if isinstance(value, str) else "something else"
                hint = " The values go in sample_weight." * (name == "weights")
                raise ValueError(f"{name} must be one of {choices}; got {shown}.{hint}")
        _check_dispersion(self.dispersion)
        ends = {"min_val": 0, "max_val": 1, "include_boundaries": "neither"}
        check_scalar(self.level, "level", Real, **ends)
        if (self.cov == "cluster") != (groups is not None):
            raise ValueError(
                'cov="cluster" and groups, which names each row\'s cluster, go '
                "together. Pass both, or neither."
            )

    def with_class_factors(self, class_factors: Array | None) -> "Assumptions":
        """These assumptions, for a model that has those class weights or none.

        Class and survey weights say nothing of a row's variance, and get a sandwich.
        """
        assumed = replace(self, class_factors=class_factors)
        if assumed.cov == "model" and not assumed.has_likelihood:
            assumed = replace(assumed, cov="robust")
        if assumed.ci == "profile" and assumed.is_sandwich:
            raise ValueError(
                "A profile interval trusts the likelihood, which robust or clustered "
                'errors, class_weight and weights="sampling" doubt. Use ci="wald" with '
                "those."
            )
        return assumed

    def observation_weight(self, block: Block) -> Array:
        """Each observation's weight in the fit.

        Under frequency weights an observation is one copy of a row, and else the row.
        """
        if not self.counts_copies:
            return block.weight
        if self.class_factors is None:
            return np.ones(len(block.y))
        return self.class_factors[block.y]

    @property
    def has_likelihood(self) -> bool:
        """Whether the weighted loss is the log-likelihood of the sample."""
        return self.weights != "sampling" and self.class_factors is None

    @property
    def counts_copies(self) -> bool:
        return self.weights in ("auto", "frequency")

    @property
    def is_sandwich(self) -> bool:
        return self.cov != "model"

    @property
    def trusts_the_family(self) -> bool:
        """Whether the errors take the family's variance and dispersion as they are."""
        return self.dispersion == "auto" and not self.is_sandwich


def _check_dispersion(value: object) -> None:
    is_name = isinstance(value, str) and value in ("auto", "pearson")
    is_positive = isinstance(value, Real) and 0 < float(value) < np.inf
    if isinstance(value, bool) or not (is_name or is_positive):
        raise ValueError(
            f'dispersion must be "auto", "pearson" or a number above 0; got {value!r}.'
        )
