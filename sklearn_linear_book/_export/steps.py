"""The preprocessing steps in front of a model.

A step has a converter here if skl2onnx cannot convert it, or cannot for real frames.
Those have gaps, and integers or truth values beside other numbers. Where bins or trees
follow, the graph must also match Python to the last digit.
"""

from dataclasses import replace
from functools import singledispatch
from itertools import groupby

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion
from sklearn.preprocessing import (
    Binarizer,
    FunctionTransformer,
    KBinsDiscretizer,
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    PowerTransformer,
    RobustScaler,
    SplineTransformer,
    StandardScaler,
    TargetEncoder,
)
from sklearn.utils import get_tags

from .._estimator.factor_steps import FactorEncoder
from .._estimator.pipelines import flattened_steps, is_sampler
from .._runtime.sklearn_private import get_output_config, input_positions
from .._validation.labels import listed
from ..formula import FormulaTransformer
from ..lda import FisherLDA
from . import encoders
from .arithmetic import (
    FUNCTIONS,
    box_cox,
    function_of,
    in_place,
    rounded,
    unit_rows,
    yeo_johnson,
)
from .check import TOLERANCE
from .foreign import foreign_transform
from .formula import formula_columns
from .imputer import imputed
from .splines import spline_basis
from .table import Table
from .text import tf_idf, vectorised

_METHODS = ("transform", "predict", "predict_proba", "decision_function")


def through(steps: list[BaseEstimator], table: Table) -> Table:
    """The table after the steps. Samplers are skipped, as they are in a prediction."""
    for step in steps:
        if is_sampler(step):
            continue
        if transform.dispatch(type(step)) is not transform.dispatch(object):
            refuse_overridden(step)
        table = transform(step, table)
        if library := _output_library(step):
            table = replace(table, library=library)
    return table


def refuse_overridden(model: BaseEstimator) -> None:
    """Refuse a user's subclass that overrides a method which the graph stands for."""
    for kind in type(model).__mro__:
        if kind.__module__.partition(".")[0] in ("sklearn", "sklearn_linear_book"):
            return
        for method in _METHODS:
            if method in vars(kind):
                raise TypeError(
                    f"{kind.__name__}.{method} is Python code, and cannot be exported. "
                    "Use the class that it derives from."
                )


def _output_library(step: BaseEstimator) -> str | None:
    """The frame library that `set_output` has chosen for the step, or None."""
    library = get_output_config("transform", step)["dense"]
    return None if library == "default" or not hasattr(step, "set_output") else library


def _stacked(
    step: ColumnTransformer | FeatureUnion, table: Table, parts: list[Table]
) -> Table:
    """The parts side by side. Only a frame lets each keep its type."""
    whole = Table.joined(table.graph, parts)
    return whole if _output_library(step) else whole.typed(whole.dtype)


@singledispatch
def transform(step: BaseEstimator, table: Table) -> Table:
    """The step's output. A step with no converter here goes to skl2onnx."""
    return foreign_transform(step, table)


@transform.register
def _projection(lda: FisherLDA, table: Table) -> Table:
    table.require_finite()
    projected = (table.numbers() - lda.xbar_) @ lda.scalings_
    return Table.of(
        projected,
        lda.scalings_.shape[1],
        float,
        table.typed(float).inexact_result("FisherLDA"),
    )


@transform.register
def _standard_scaled(scaler: StandardScaler, table: Table) -> Table:
    X = table.floating()
    if scaler.with_mean:
        X = in_place(X, np.subtract, scaler.mean_.astype(X.dtype))
    return (
        in_place(X, np.divide, scaler.scale_.astype(X.dtype)) if scaler.with_std else X
    )


@transform.register
def _robust_scaled(scaler: RobustScaler, table: Table) -> Table:
    X = table.floating()
    if scaler.with_centering:
        X = in_place(X, np.subtract, scaler.center_)
    return in_place(X, np.divide, scaler.scale_) if scaler.with_scaling else X


@transform.register
def _min_max_scaled(scaler: MinMaxScaler, table: Table) -> Table:
    X = in_place(table.floating(), np.multiply, scaler.scale_)
    X = in_place(X, np.add, scaler.min_)
    return _clipped(X, *scaler.feature_range) if scaler.clip else X


@transform.register
def _max_abs_scaled(scaler: MaxAbsScaler, table: Table) -> Table:
    X = in_place(table.floating(), np.divide, scaler.scale_)
    return _clipped(X, -1, 1) if scaler.clip else X


def _clipped(table: Table, low: float, high: float) -> Table:
    return in_place(in_place(table, np.maximum, low), np.minimum, high)


@transform.register
def _powered(step: PowerTransformer, table: Table) -> Table:
    X, dtype = table.numbers(), table.floating().dtype
    powers = step.lambdas_.astype(float)
    X = box_cox(X.log(), powers) if step.method == "box-cox" else yeo_johnson(X, powers)
    inexact = table.inexact_result("PowerTransformer")
    result = Table.of(rounded(X, dtype), len(powers), float, inexact).typed(dtype)
    if not step.standardize:
        return result
    # A negative power squeezes large values together, and the scaler then magnifies
    # their rounding.
    rounding = np.spacing(np.abs(step._scaler.mean_).astype(dtype))
    if (is_coarse := rounding > TOLERANCE * step._scaler.scale_).any():
        names = listed(step.get_feature_names_out()[is_coarse])
        raise ValueError(
            f"{dtype} is too coarse for what PowerTransformer makes of the columns "
            f"{names}. Put a StandardScaler in front of it, and fit again."
        )
    return _standard_scaled(step._scaler, result)


@transform.register
def _normalised(step: Normalizer, table: Table) -> Table:
    table.require_finite()
    X = unit_rows(table.numbers(), step.norm)
    return Table.of(X, len(table.columns), float, table.inexact_result("Normalizer"))


@transform.register
def _products(step: PolynomialFeatures, table: Table) -> Table:
    table.require_finite()
    dtype, width = table.floating().dtype, len(table.columns)
    # A last column of ones fills up the terms that have fewer factors.
    X = table.numbers().op("Pad", np.array([0, 0, 0, 1]), 1.0)
    # Python multiplies each term's columns from the last to the first.
    terms = [np.repeat(np.arange(width), powers)[::-1] for powers in step.powers_]
    factors = np.full((max(1, *map(len, terms)), len(terms)), width)
    for k, term in enumerate(terms):
        factors[: len(term), k] = term
    product = X.columns(factors[0])
    for places in factors[1:]:
        product = rounded(product * X.columns(places), dtype)
    cause = next((each.inexact.cause for each in table.columns if each.inexact), None)
    inexact = table.inexact_result(cause) if cause else None
    return Table.of(product, len(terms), float, inexact).typed(dtype)


@transform.register
def _selection(selector: SelectorMixin, table: Table) -> Table:
    if not (table.library == "pandas" and _output_library(selector)):
        table = table.typed(table.dtype)  # The selector makes an array, and checks it.
        if not get_tags(selector).input_tags.allow_nan:
            table.require_finite()
    return table.take(selector.get_support(indices=True))


@transform.register
def _by_columns(step: ColumnTransformer, table: Table) -> Table:
    parts = []
    for name, inner, _ in step.transformers_:
        if inner == "drop" or not len(places := input_positions(step, name)):
            continue
        if table.names and hasattr(step, "feature_names_in_"):
            places = list(map(table.names.index, step.feature_names_in_[places]))
        part = through(flattened_steps(inner), table.take(places))
        parts.append(_weighted(step, name, part))
    return _stacked(step, table, parts)


@transform.register
def _function(step: FunctionTransformer, table: Table) -> Table:
    if step.validate:
        table = table.typed(table.dtype)
        table.require_finite()
    if step.func is None:
        return table
    if step.kw_args or not any(step.func is known for known in FUNCTIONS):
        known = ", ".join(function.__name__ for function in FUNCTIONS)
        raise TypeError(
            f"FunctionTransformer({getattr(step.func, '__name__', step.func)}) cannot "
            f"be exported. Use NumPy's {known} without kw_args, or apply it before "
            "the model."
        )
    if table.library != "pandas":
        return function_of(table, step.func)
    # pandas applies the function to each column in that column's own type.
    columns = []
    for (dtype, is_nullable), run in groupby(
        table.columns, lambda c: (c.dtype, c.is_nullable)
    ):
        part = function_of(Table(table.graph, list(run)).typed(dtype), step.func)
        columns += [column._replace(is_nullable=is_nullable) for column in part.columns]
    return replace(table, columns=columns)


@transform.register
def _union(step: FeatureUnion, table: Table) -> Table:
    parts = [
        _weighted(step, name, through(flattened_steps(inner), table))
        for name, inner in step.transformer_list
        if inner != "drop"
    ]
    return _stacked(step, table, parts)


def _weighted(step: ColumnTransformer | FeatureUnion, name: str, part: Table) -> Table:
    """A transformer's output times its entry in `transformer_weights`, if any."""
    if (weight := (step.transformer_weights or {}).get(name)) is None:
        return part
    return in_place(part.floating(), np.multiply, weight)


transform.register(SimpleImputer, imputed)
transform.register(SplineTransformer, spline_basis)
transform.register(FormulaTransformer, formula_columns)
transform.register(CountVectorizer, vectorised)
transform.register(TfidfTransformer, tf_idf)
transform.register(Binarizer, encoders.binarised)
transform.register(FactorEncoder, encoders.levels_as_columns)
transform.register(OneHotEncoder, encoders.one_hot)
transform.register(OrdinalEncoder, encoders.by_category)
transform.register(TargetEncoder, encoders.by_category)
transform.register(KBinsDiscretizer, encoders.binned)
