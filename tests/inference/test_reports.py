"""What a reader sees of a sparse or selected model."""

from inspect import signature

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_linear_book as book
from sklearn_linear_book.inference import (
    anova,
    diagnostics,
    largest_weights,
    marginal_effects,
)

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(300, 5)), columns=["<a>", "bb", "cc", "zz", "ee"])
Y = np.array(["p", "q", "r"])[
    (2 * X.values[:, :3] + rng.gumbel(size=(300, 3))).argmax(1)
]


@pytest.mark.parametrize(
    "model",
    [book.NewtonLogit(), book.CrammerSingerSVM(), book.RescaledClassifier()],
    ids=repr,
)
def test_each_class_gets_the_column_that_made_it(model):
    table = largest_weights(make_pipeline(StandardScaler(), model).fit(X, Y), top=1)
    assert table.to_frame()["term"].tolist() == ["<a>", "bb", "cc"]
    assert_allclose(table.weights.ravel(), model.coef_.max(axis=1))
    assert "&lt;a&gt;" in table._repr_html_()


def test_two_classes_share_out_the_signs_of_sparse_weights():
    model = book.NewtonLogit(alpha=20, l1_ratio=1).fit(X, Y == "p").sparsify()
    table = largest_weights(model, top=3)
    assert [set(row) for row in table.terms] == [{"bb", "cc", ""}, {"<a>", ""}]
    assert len(repr(table).splitlines()) == 3 + 3


def test_a_regressor_is_ranked_by_size_without_its_offset():
    y = np.exp(X["bb"] / 4 - X["cc"] / 2 + X["ee"])
    model = book.GeneralizedLinearModel(family="poisson", offset_column="ee").fit(X, y)
    table = largest_weights(model, top=2)
    assert table.terms.tolist() == ["cc", "bb"]
    assert_allclose(table.weights, [-0.5, 0.25], 1e-5)


def test_a_model_without_weights_is_refused():
    with pytest.raises(TypeError, match="has no coef_"):
        largest_weights(book.CrammerSingerSVM(kernel="rbf").fit(X[:30], Y[:30]))
    with pytest.raises(ValueError, match="several targets"):
        largest_weights(book.LeastSquares().fit(X, X))


@pytest.mark.parametrize("report", [book.summary, marginal_effects])
def test_a_lasso_prints_neither_its_zeros_nor_empty_columns(report):
    model = book.NewtonLogit(alpha=20, l1_ratio=1).fit(X, Y == "p")
    table = report(model, X, Y == "p")
    for text in (repr(table), table._repr_html_()):
        assert "bb" in text
        assert "zz" not in text
        assert "stderr" not in text
        assert "not printed: 2." in text
    assert "zz" in table.to_frame().index


def test_frames_keep_the_notes():
    model = book.NewtonLogit().fit(X, Y)
    for report in (book.summary, anova, marginal_effects, diagnostics):
        table = report(model, X, Y)
        assert "A penalty biases" in " ".join(table.notes)
        assert table.to_frame().attrs["notes"] == table.notes
    table = book.summary(model, X, Y)
    assert table.to_frame(exponentiate=True).attrs["notes"] == table.notes
    test = table.wald_test("bb")
    assert test.to_frame().attrs["notes"] == test.notes != []


@pytest.mark.parametrize(
    "report, own",
    [(anova, ["reduced"]), (marginal_effects, ["at", "by"]), (diagnostics, [])],
)
def test_reports_have_the_options_of_summary(report, own):
    parameters = dict(signature(report).parameters)
    for option in map(parameters.pop, own):
        assert option.kind is option.KEYWORD_ONLY
    assert parameters == signature(book.summary).parameters
    with pytest.raises(TypeError, match=rf"{report.__name__}\(\).*'group'"):
        report(book.NewtonLogit().fit(X, Y), X, Y, group=Y)


def test_a_name_that_two_terms_have_is_not_tested():
    named = X.rename(columns={"bb": "intercept"})
    table = book.summary(book.NewtonLogit(C=np.inf).fit(named, Y), named, Y)
    with pytest.raises(ValueError, match="Several terms"):
        table.wald_test("intercept")
