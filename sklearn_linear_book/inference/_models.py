"""Each kind of fitted model, restated as one objective on its training data."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from .._data.arrays import Array, dense, is_dask
from .._data.rows import Block, Rows
from .._data.threshold_rows import ThresholdRows
from .._estimator.factor_steps import FactorEncoder
from .._estimator.offset_tracing import refuse_changed_offset_column
from .._estimator.pipelines import (
    column_names,
    fitted_steps,
    flattened_steps,
    is_sampler,
    transformed,
)
from .._estimator.training_rows import classification_rows, regression_rows
from .._glm.free_factors import level_weights
from .._glm.parameters import check_penalty
from .._glm.prepared import PreparedNewton
from .._model.families import Binomial
from .._model.lasso import BoundedLasso
from .._model.latent import LATENTS
from .._model.layout import Layout
from .._model.objective import Objective
from .._rescale.linear import rescaled_linear_model
from .._validation.classes import Classes
from .._validation.labels import encode_as, listed
from .._validation.offsets import offset_position, refuse_offset
from ..glm import GeneralizedLinearModel
from ..least_squares import LeastSquares, LogLinearRegression, log_target
from ..links import Log, Logit
from ..logit import NewtonLogit
from ..ordinal import OrdinalLogit
from ..rescaled import RescaledClassifier
from ._clusters import Clusters, clustered, groups_of
from ._likelihood import Likelihood
from ._ordinal import OrdinalLikelihood, OrdinalResponse, WholeRowLoss
from ._response import Response

_KINDS = (
    NewtonLogit,
    OrdinalLogit,
    GeneralizedLinearModel,
    LeastSquares,
    LogLinearRegression,
)


@dataclass(frozen=True)
class Data:
    """The training data, as the user passed them."""

    X: Any
    y: Any
    sample_weight: Any
    offset: Any
    groups: Any

    @classmethod
    def of(cls, X: Any, y: Any, sample_weight: Any, offset: Any, groups: Any) -> "Data":
        """`groups` is read while X still has the user's columns and index."""
        return cls(X, y, sample_weight, offset, groups_of(X, groups))


@dataclass(frozen=True)
class Model:
    """A fitted model as an objective on its training rows, with its θ."""

    title: str
    steps: list[Any]  # Copies, which a later fit leaves alone. The last is linear.
    objective: Objective
    theta: Array
    tol: float
    likelihood: Likelihood
    response: Response
    clusters: Clusters | None
    classes: Array | None = None  # Those that have weight, in their order if any.
    class_factors: Array | None = None  # Their class weights, unless all are 1.
    log_prior_ratio: Array | float = 0.0  # It is added to the scores after the fit.
    notes: tuple[str, ...] = ()
    without_penalty: str = "alpha=0"
    # Each factor's first level, and all its levels, as indices into `columns`.
    factors: tuple[tuple[int, Array], ...] = ()
    # A classifier's θ at which the objective, on any of its columns, is finite.
    cold_start: Callable[[Objective], Array] | None = None

    @property
    def is_ordinal(self) -> bool:
        return isinstance(self.objective.rows, ThresholdRows)

    @property
    def rows(self) -> Rows:
        """The training rows, which for ordered classes are not those of the solver."""
        rows = self.objective.rows
        return rows.given if isinstance(rows, ThresholdRows) else rows

    @property
    def origin(self) -> Array:
        """What was subtracted from the columns of `rows`."""
        return self.objective.layout.origin[: self.rows.n_features]

    @property
    def constants(self) -> list[str]:
        """The names of the intercept or the thresholds, as in `constant_rows`."""
        if self.classes is None or not self.is_ordinal:
            return ["intercept"] * self.objective.layout.fit_intercept
        return [f"threshold {low}|{high}" for low, high in pairwise(self.classes)]

    def by_score(self, V: Array) -> Array:
        """θ, or directions in it, as a matrix that acts on `rows` with their ones."""
        return self.response.by_score(V, self.rows.n_features + 1)

    def mapped_rows(self, function: Callable[[Block], Block]) -> Rows:
        """The solver's rows, once `function` has changed the training rows."""
        own, changed = self.objective.rows, self.rows.mapped(function)
        if isinstance(own, ThresholdRows):
            return ThresholdRows(changed, own.n_classes)
        return changed

    @property
    def columns(self) -> list[str]:
        """The names of the columns whose coefficients are estimated."""
        names, position = column_names(self.steps), offset_position(self.steps[-1])
        return [name for j, name in enumerate(names) if j != position]

    @property
    def has_theta(self) -> bool:
        return getattr(self.steps[-1], "family", None) == "negative_binomial"

    @property
    def estimates_theta(self) -> bool:
        last = self.steps[-1]
        return isinstance(last, GeneralizedLinearModel) and last._estimates_theta()


def constant_rows(layout: Layout) -> list[int]:
    """The rows of the solver's β that belong to no column: intercept or thresholds."""
    return np.flatnonzero(np.append(~layout.is_of_X, layout.fit_intercept)).tolist()


def restate(model: Any, data: Data) -> Model:
    """Unwrap the linear model, and rebuild the objective that its fit minimised."""
    *earlier, last = fitted_steps(model)
    if rescaled := last if isinstance(last, RescaledClassifier) else None:
        *inner, last = _inside(rescaled)
        earlier += inner
    if not isinstance(last, _KINDS):
        raise TypeError(
            f"Inference does not cover {type(last).__name__}. Pass one of "
            f"{', '.join(kind.__name__ for kind in _KINDS)}. "
            "inference.largest_weights takes any linear model."
        )
    refuse_offset(last, data.offset)
    if isinstance(last, GeneralizedLinearModel):
        last._require_offset(data.offset)
    if step := next(filter(is_sampler, earlier), None):
        raise ValueError(
            f"{type(step).__name__} changes the training rows. Pass the "
            "last step with the rows that it was fitted on."
        )
    refuse_changed_offset_column([*earlier, last], data.X)
    steps = [*map(deepcopy, earlier), last._as_fitted()]
    if rescaled and isinstance(last, OrdinalLogit):
        _require_own_probabilities(rescaled, last)
    if rescaled and len(last.classes_) < len(rescaled.classes_):
        _add_classes_without_weight(steps[-1], rescaled.classes_)
    reader = steps[-1]
    whole = flattened_steps(rescaled.estimator_ if rescaled else model)[-1]
    if is_dask(data.X) and getattr(whole, "_factors", None):
        # The encoder works in memory. The model itself reads factors chunk by chunk.
        earlier, reader = earlier[:-1], whole._as_fitted()
    data = replace(data, X=transformed(earlier, data.X))
    has_classes = isinstance(last, NewtonLogit | OrdinalLogit)
    of_kind = _restate_classifier if has_classes else _restate_regressor
    restated = _without_idle_bounds(of_kind(steps, reader, data))
    restated = replace(restated, factors=tuple(_factors(restated)))
    return _with_target_prior(restated, rescaled) if rescaled else restated


def _factors(model: Model) -> Iterator[tuple[int, Array]]:
    """Each factor's reference level and all its levels, as columns of the design.

    Nothing can be set against a level without weight, so another takes its place.
    """
    *earlier, last = model.steps
    if not (earlier and isinstance(encoder := earlier[-1], FactorEncoder)):
        return
    totals = model.rows.shifted(-model.origin).sum(level_weights)
    offset = np.inf if (position := offset_position(last)) is None else position
    for first, levels in encoder.factor_columns():
        first, levels = first - (first > offset), levels - (levels > offset)
        yield first if totals[first] else int(levels[totals[levels] > 0][0]), levels


def _inside(rescaled: RescaledClassifier) -> list[Any]:
    """The steps of the inner model, which must have been fitted on the given rows."""
    if not rescaled._keeps_rows:
        raise ValueError(
            "This RescaledClassifier resampled or reweighted its rows, so its fit is "
            'not that of their likelihood. Use strategy="threshold".'
        )
    return fitted_steps(rescaled.estimator_)


def _require_own_probabilities(
    rescaled: RescaledClassifier, ordinal: OrdinalLogit
) -> None:
    """Refuse a new prior on ordered classes, since no thresholds can express it."""
    has_all = len(ordinal.classes_) == len(rescaled.classes_)
    if not (has_all and np.ptp(rescaled._log_prior_ratio()) <= 1e-12):
        raise ValueError(
            "This RescaledClassifier changes the shares of the classes, so its "
            "probabilities are not those of any OrdinalLogit. Pass its estimator_, "
            "with the rows that this was fitted on."
        )


def _add_classes_without_weight(view: Any, labels: Array) -> None:
    """Give a copy of the inner logit the classes whose rows the wrapper dropped."""
    shift = np.full(len(labels), -np.inf)
    shift[encode_as(view.classes_, labels)] = 0.0
    view.coef_, view.intercept_ = rescaled_linear_model(view, labels, shift)
    view.classes_ = labels


def _with_target_prior(model: Model, rescaled: RescaledClassifier) -> Model:
    """The model with the shift of its intercepts that the wrapper's prior makes."""
    assert model.classes is not None
    ratio = rescaled._log_prior_ratio()[encode_as(model.classes, rescaled.classes_)]
    if not np.isfinite(ratio).all():
        raise ValueError(
            "A prior rules out a class, which leaves no finite intercept. Pass summary "
            "the estimator_ of this RescaledClassifier."
        )
    model = replace(model, title=f"RescaledClassifier over {model.title}")
    if model.is_ordinal:  # Its prior is known to be the one of the fit.
        return model
    note = "Intercepts are for the target prior, and take both priors as known."
    return replace(
        model,
        log_prior_ratio=np.diff(ratio) if len(ratio) == 2 else ratio,
        notes=model.notes + (note,) * bool(np.ptp(ratio) > 1e-12),
    )


def _without_idle_bounds(model: Model) -> Model:
    """Drop the bounds if none is active, since the fit is then as if it had none."""
    objective, penalty = model.objective, model.objective.penalty
    if penalty.bounds is None:
        return model
    W, (lower, upper) = model.theta.reshape(objective.shape)[:-1].T, penalty.bounds
    if not ((lower < W) & (upper > W)).all():
        return model
    assert isinstance(penalty.non_smooth, BoundedLasso)
    lasso = BoundedLasso(penalty.non_smooth.l1) if penalty.selects else None
    objective = replace(objective, penalty=replace(penalty, non_smooth=lasso))
    note = "No weight is on a bound. Intervals take no account of the bounds."
    return replace(model, objective=objective, notes=(*model.notes, note))


def _restate_classifier(steps: list[Any], reader: Any, data: Data) -> Model:
    """Restate a logit or an ordinal logit. `reader` is the estimator that checks X."""
    model = steps[-1]
    rows, classes = classification_rows(
        reader, data.X, data.y, data.sample_weight, model.class_weight, reset=False
    )
    rows, clusters = clustered(rows, data.X, data.groups)
    if isinstance(model, OrdinalLogit):
        if classes.labels.tolist() != model.classes_.tolist():
            raise _other_classes_error(classes)
        order = encode_as(model.order_, classes.labels)
        prepared: PreparedNewton = model._prepare_rows(rows, classes, order)
        live, latent = order[classes.totals[order] > 0], LATENTS[model.link]
        title = f"OrdinalLogit with the {model.link} link"
        likelihood: Likelihood = OrdinalLikelihood(
            Binomial(), latent.link, has_classes=True, loss=WholeRowLoss(latent)
        )
        response: Response = OrdinalResponse(
            latent.link, latent=latent, n_columns=rows.n_features, n_cuts=len(live) - 1
        )
    else:
        if not classes.were_fitted_by(model):
            raise _other_classes_error(classes)
        prepared, live = model._prepare_rows(rows, classes), classes.live
        title = "NewtonLogit" + ", with Firth's correction" * model.firth
        likelihood = Likelihood(Binomial(), Logit(), has_classes=True)
        response = Response(Logit())
    if (theta := prepared.start_from(model)) is None:
        raise _other_classes_error(classes)
    return Model(
        title,
        steps,
        prepared.objective_at(model._strength()),
        theta,
        model.tol,
        likelihood,
        response,
        clusters,
        classes=classes.labels[live],
        class_factors=_class_factors(reader, data, classes, live),
        without_penalty="C=np.inf" if model.alpha is None else "alpha=0",
        cold_start=prepared.cold_start,
    )


def _other_classes_error(classes: Classes) -> ValueError:
    return ValueError(
        f"These rows have the classes {listed(classes.labels[classes.live])}, so "
        "they are not the model's training data. Pass what was passed to fit."
    )


def _class_factors(
    logit: NewtonLogit | OrdinalLogit, data: Data, weighted: Classes, live: Array
) -> Array | None:
    """What `class_weight` makes of a weight of 1, in each of the classes `live`."""
    if logit.class_weight is None:
        return None
    _, plain = classification_rows(
        logit, data.X, data.y, data.sample_weight, reset=False
    )
    factors = weighted.totals[live] / plain.totals[live]
    return None if np.allclose(factors, 1, rtol=1e-12, atol=0) else factors


def _restate_regressor(steps: list[Any], reader: Any, data: Data) -> Model:
    """Restate a GLM, or least squares as the Gaussian GLM of y or of ln y."""
    model = steps[-1]
    if (coef := dense(model.coef_)).size != model.n_features_in_:
        raise ValueError("summary covers one target. Fit a model for each.")
    is_logged, title = isinstance(model, LogLinearRegression), type(model).__name__
    if isinstance(model, GeneralizedLinearModel):
        glm = model._bare()
        title += f", {glm.family} with the {type(glm._link()).__name__} link"
        title += "" if glm.theta is None else f" and theta {glm.theta:.5g}"
    else:
        glm = GeneralizedLinearModel()
    glm.fit_intercept, link = model.fit_intercept, glm._link()
    rows, _ = regression_rows(
        reader, data.X, data.y, data.sample_weight, data.offset, link, reset=False
    )
    rows, clusters = clustered(rows, data.X, data.groups)
    rows = rows.mapped(lambda block: replace(block, y=block.y.reshape(len(block.y))))
    objective = glm._objective(
        rows.mapped(log_target) if is_logged else rows,
        check_penalty(model, rows).times(model.alpha),
    )
    position, response = offset_position(model), Response(link)
    coef = np.delete(coef.ravel(), [] if position is None else [position])
    if is_logged:
        response = Response(Log(), model.smearing_ if model.estimate == "mean" else 1.0)
    is_glm = isinstance(model, GeneralizedLinearModel)
    return Model(
        title,
        steps,
        objective,
        objective.pack(coef[None], np.reshape(model.intercept_, 1)),
        model.tol if is_glm else max(model.tol, 1e-10),
        Likelihood(glm._family(), link, is_logged=is_logged),
        response,
        clusters,
    )
