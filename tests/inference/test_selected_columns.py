"""Columns that were chosen or built by y get no p-values."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.cross_decomposition import PLSSVD
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectFromModel, SelectKBest, VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils import check_X_y

from sklearn_linear_book import (
    FisherLDA,
    NewtonLogit,
    PathSearchCV,
    RescaledClassifier,
    summary,
)
from sklearn_linear_book.inference import anova, diagnostics, marginal_effects
from tests.support.imputers import IterativeImputer

rng = np.random.default_rng(0)
X, OTHER_X = rng.normal(size=(2, 200, 5))
Y, OTHER_Y = rng.integers(2, size=(2, 200))


class Centre(TransformerMixin, BaseEstimator):
    """A user's step that takes y and ignores it."""

    def fit(self, X, y):
        self.mean_ = X.mean(axis=0)
        return self

    def transform(self, X):
        return X - self.mean_


class Contrast(TransformerMixin, BaseEstimator):
    """A user's step that reads y and does not declare it."""

    def fit(self, X, y=None):
        self.direction_ = X[y == 1].sum(axis=0) - X[y == 0].sum(axis=0)
        return self

    def transform(self, X):
        return X @ self.direction_[:, None]


class CheckedCentre(Centre):
    """It checks y along with X, and its constructor breaks the rules of `clone`."""

    def __init__(self, unit=1):
        self.scale = unit

    def fit(self, X, y=None):
        return super().fit(*check_X_y(X, y))


class EagerContrast(Contrast):
    """It reads y only in `fit_transform`, which is what a Pipeline calls."""

    direction_ = np.ones(5)

    def fit(self, X, y=None):
        return self

    def fit_transform(self, X, y):
        return super().fit(X, y).transform(X)


def behind(*steps):
    return make_pipeline(*steps, NewtonLogit(C=np.inf))


def lda():
    return FisherLDA().fit(OTHER_X, OTHER_Y)


@pytest.mark.parametrize(
    "model, culprit",
    [
        (behind(SelectKBest(k=2)), "SelectKBest"),
        (behind(SelectFromModel(Ridge())), "SelectFromModel"),
        (behind(StandardScaler(), FisherLDA()), "FisherLDA"),
        (
            behind(
                PLSSVD(1),
                FunctionTransformer(lambda X: X[0] if isinstance(X, tuple) else X),
            ),
            "PLSSVD",
        ),
        (behind(Centre(), Contrast()), "Contrast"),
        (behind(EagerContrast()), "EagerContrast"),
        (behind(make_union(PCA(1), make_pipeline(PCA(), FisherLDA()))), "FisherLDA"),
        (
            behind(make_column_transformer((Contrast(), [0, 1]), (PCA(), [2]))),
            "Contrast",
        ),
        (
            behind(make_column_transformer((PCA(), [0]), remainder=FisherLDA())),
            "FisherLDA",
        ),
        (behind(make_union(FrozenEstimator(lda()), SelectKBest(k=1))), "SelectKBest"),
        (make_pipeline(PCA(), behind(FisherLDA())), "FisherLDA"),
        (RescaledClassifier(behind(FisherLDA())), "FisherLDA"),
        (GridSearchCV(behind(FisherLDA()), {}, cv=2), "FisherLDA"),
        (FrozenEstimator(behind(FisherLDA()).fit(X, Y)), "FisherLDA"),
    ],
)
def test_a_step_that_learned_from_y_rules_out_p_values(model, culprit):
    model = clone(model).fit(X, Y)
    table = summary(model, X, Y)
    assert np.isnan([table.stderr, table.pvalue]).all()
    assert np.isfinite(table.coef).all()
    assert f"{culprit} learned from y" in str(table)


def test_no_report_has_p_values_but_residuals_remain():
    model = behind(SelectKBest(k=2)).fit(X, Y)
    for report in (anova, marginal_effects):
        assert np.isnan(report(model, X, Y, cov="robust").pvalue).all()
    table = summary(model, X, Y, ci="profile")
    assert np.isnan([*table.lr_pvalue, table.wald_test("intercept").pvalue]).all()
    with pytest.raises(ValueError, match="FrozenEstimator"):
        table.predict_interval(X)
    assert_allclose(diagnostics(model, X, Y).leverage.sum(), 3)


@pytest.mark.parametrize(
    "front",
    [
        VarianceThreshold(),
        IterativeImputer(Ridge(), max_iter=1),
        Centre(),
        CheckedCentre(),
        SelectKBest(k="all"),
        make_column_transformer((FisherLDA(), []), remainder="passthrough"),
        FrozenEstimator(lda()),
        FrozenEstimator(make_pipeline(Contrast()).fit(OTHER_X, OTHER_Y)),
        make_union(FrozenEstimator(lda()), make_pipeline(Centre(), PCA(1))),
        SelectFromModel(FrozenEstimator(lda())),
        SelectFromModel(lda(), prefit=True),
    ],
    ids=lambda step: type(step).__name__,
)
def test_other_steps_leave_the_p_values(front):
    model = behind(front).fit(X, Y)
    peer = sm.Logit(Y, sm.add_constant(model[0].transform(X))).fit(disp=False)
    assert_allclose(summary(model, X, Y).pvalue, peer.pvalues, rtol=1e-5)


@pytest.mark.parametrize("search", [GridSearchCV, PathSearchCV])
@pytest.mark.parametrize(
    "grid, chosen",
    [
        ({"pca__n_components": [1, 3]}, "pca__n_components"),
        ({"pca": [PCA(1), "passthrough"]}, "pca"),
        ({"pca__n_components": [3], "newtonlogit__tol": [1e-8, 1e-9]}, None),
    ],
)
def test_a_search_that_chose_the_columns_rules_out_p_values(search, grid, chosen):
    table = summary(search(behind(PCA()), grid, cv=2).fit(X, Y), X, Y)
    assert np.isnan(table.pvalue).all() == bool(chosen)
    assert (f"The search chose {chosen} by y" in str(table)) == bool(chosen)


@pytest.mark.slow
def test_a_frozen_choice_rejects_noise_one_time_in_twenty():
    rng, pvalues = np.random.default_rng(0), []
    for _ in range(200):
        X, y = rng.normal(size=(2, 200, 50)), rng.integers(2, size=(2, 200))
        model = behind(FrozenEstimator(SelectKBest(k=3).fit(X[0], y[0])))
        pvalues.append(summary(model.fit(X[1], y[1]), X[1], y[1]).pvalue[1:])
    assert 0.025 < np.mean(np.less(pvalues, 0.05)) < 0.08
