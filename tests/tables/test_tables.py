"""Unpenalised fits of real tables against R's: bare, and behind a OneHotEncoder."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from sklearn_linear_book import (
    GeneralizedLinearModel,
    LeastSquares,
    NewtonLogit,
    OrdinalLogit,
    SeparationWarning,
    summary,
)
from tests.support.real_tables import fits_of


def assert_agrees(real, fit, model):
    X, y = real.table(fit["table"], fit["target"])
    for steps in ([], [real.one_hot_encoder()]):
        assert_pipeline_agrees(make_pipeline(*steps, clone(model)), X, y, fit)


def assert_pipeline_agrees(pipeline, X, y, fit):
    with warnings.catch_warnings(record=True) as separations:
        warnings.simplefilter("always", SeparationWarning)
        model = pipeline.fit(X, y)[-1]
    table = summary(pipeline, X, y)
    assert getattr(model, "converged_", True) == (not separations)
    assert (table.status == "separated").any() == bool(separations)

    rank = np.sum(np.atleast_2d(table.status)[0] != "aliased")
    if isinstance(model, OrdinalLogit):  # R's rank counts all thresholds as one column.
        rank -= len(model.thresholds_) - 1
    if "rank" in fit:
        assert rank == fit["rank"]
    if isinstance(model, LeastSquares):
        assert model.rank_ + 1 == rank
    if "deviance" in fit:
        assert not separations
        rounding = 1e-12 * table.null_deviance
        assert_allclose(table.deviance, fit["deviance"], rtol=1e-6, atol=rounding)
    if "coef" in fit:
        names = list(fit["coef"])
        coef, stderr = (np.array([*fit[key].values()]) for key in ("coef", "stderr"))
        terms = [table.terms.index(name) for name in names]
        assert_allclose(table.stderr[terms], stderr, rtol=1e-4)
        assert_allclose((table.coef[terms] - coef) / stderr, 0, atol=1e-4)
        is_bare = len(pipeline) == 1
        own = model.coef_names_ if is_bare else pipeline[0].get_feature_names_out()
        columns = [list(own).index(name) for name in names]
        assert_allclose((model.coef_.ravel()[columns] - coef) / stderr, 0, atol=1e-3)


@fits_of("gaussian")
@pytest.mark.parametrize("estimator", [LeastSquares, GeneralizedLinearModel])
def test_amounts(real, fit, estimator):
    assert_agrees(real, fit, estimator())


@fits_of("poisson")
def test_counts(real, fit):
    assert_agrees(real, fit, GeneralizedLinearModel(family="poisson"))


@fits_of("binomial", "multinomial")
def test_classes(real, fit):
    assert_agrees(real, fit, NewtonLogit(C=np.inf))


@fits_of("ordinal")
def test_ordered_classes(real, fit):
    _, y = real.table(fit["table"], fit["target"])
    assert_agrees(real, fit, OrdinalLogit(C=np.inf, order=sorted(set(y))))


@pytest.mark.parametrize(
    "name, target",
    [
        ("Ecdat.Produc", "c9_unemp"),
        ("stevedata.ESS10NO", "c10_agea"),
        ("stevedata.PPGE", "c7_v2catrauni"),
        ("ggplot2.midwest", "c15_popadults"),
    ],
)
def test_columns_that_agree_to_eight_digits_get_errors(real, name, target):
    X, y = real.table(name, target)
    pipeline = make_pipeline(real.one_hot_encoder(sparse_output=False), LeastSquares())
    table = summary(pipeline.fit(X, y), X, y)
    is_kept = table.status != "aliased"
    design = np.c_[np.ones(len(y)), pipeline[0].transform(X)][:, is_kept]
    Q, R = np.linalg.qr(design)
    variance = np.sum((y - Q @ (Q.T @ y)) ** 2) / (len(y) - len(R))
    stderr = np.sqrt(variance) * np.linalg.norm(np.linalg.inv(R), axis=1)
    assert_allclose(table.stderr[is_kept], stderr, rtol=1e-4)
    assert_allclose(
        table.statistic[is_kept], np.linalg.solve(R, Q.T @ y) / stderr, 1e-4, 1e-3
    )


@pytest.mark.parametrize(
    "name, target", [("openintro.hfi", "c14_pfss"), ("stevedata.fakeAPI", "c9_e")]
)
def test_identities_get_no_p_values(real, name, target):
    X, y = real.table(name, target)
    table = summary(
        make_pipeline(real.one_hot_encoder(), LeastSquares()).fit(X, y), X, y
    )
    assert np.isnan(table.pvalue).all()
    assert "perfect" in str(table)
