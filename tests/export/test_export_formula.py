"""The graph of a formula, against the transformer itself."""

import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from sklearn_linear_book import FormulaTransformer, NewtonLogit, UnseenLevelWarning
from sklearn_linear_book.export import to_onnx
from tests.support.onnx_graphs import assert_same, run
from tests.support.people import people, scores

X = people()
NEW = people(40, seed=1).assign(age=np.linspace(5, 95, 40))
EXAMPLE = "bs(age, df=4) * sex + np.log(income) + region"


@pytest.mark.parametrize(
    "formula",
    [
        EXAMPLE,
        "0 + sex:region + smokes * age + C(visits)",
        "C(region, Sum) * C(visits, Poly) + C(sex, Treatment('M'))",
        "I(age ** 2 / 3) + I(-np.sqrt(income) * 0.1) + I((age - 50) ** 3 + smokes)",
        "np.abs(center(age)) + scale(np.log1p(income)) + np.exp(standardize(age))",
        "poly(age, 3):sex + poly(income, 2, raw=True)",
        "I(age > 50) + I(sex == 'F') + I((visits >= 2) * age)",
        "I(age * (region != 'east')) + I(income > -1) + I(age ** -1)",
        "bs(age, df=6, extrapolation='extend') + bs(np.log(income), 4, degree=1)",
        "bs(age, df=4, extrapolation='zero', include_intercept=True)",
        "bs(visits, df=7) + bs(visits, knots=[1, 3]) + bs(age, df=3, degree=0)",
        "cr(age, df=4, constraints='center') * sex + cr(np.log(income), df=3)",
        "cr(age, knots=[40, 50], lower_bound=30, upper_bound=60)",
        "cc(age, df=4, constraints='center') + cc(income, df=3) + cc(visits, df=3)",
        "np.minimum(age, 50) + np.maximum(30, income) + np.log2(income)",
        "np.clip(age, 30, income) + np.where(smokes, age, 1)",
        "np.where(age > 50, np.log(age - 50), 0) + np.where(sex == 'F', 1, age)",
    ],
)
def test_the_graph_gives_the_columns(formula):
    step = FormulaTransformer(formula).fit(X)
    graph = to_onnx(step, X[:3])
    for rows in (X, NEW):
        assert_allclose(run(graph, rows)[0], step.transform(rows), 1e-11, 1e-11)


def test_unseen_levels_gaps_and_refused_rows():
    rows = X.assign(sex=[None, *X.sex[1:]], smokes=[*X.smokes[1:], np.nan])
    model = make_pipeline(FormulaTransformer(EXAMPLE + " + smokes"), NewtonLogit())
    graph = to_onnx(model.fit(rows, scores(X) > 0), rows.iloc[:, ::-1])
    assert_same(model, graph, rows)
    with pytest.warns(UnseenLevelWarning):
        assert_same(model, graph, NEW.assign(region="south", smokes=1.0))
    bad = NEW[:3].assign(age=[np.nan, 40, 40], income=[1.0, 0, 1], smokes=1.0)
    assert np.isnan(run(graph, bad)[1][:, 0]).tolist() == [True, True, False]


def test_a_formula_behind_an_imputer():
    rows = X.assign(income=X.income.where(X.age > 30))
    fill = make_column_transformer(
        (SimpleImputer(), ["income"]),
        remainder="passthrough",
        verbose_feature_names_out=False,
    ).set_output(transform="pandas")
    model = make_pipeline(fill, FormulaTransformer(EXAMPLE), NewtonLogit())
    assert_same(model.fit(rows, scores(X) > 0), to_onnx(model, rows), rows)


@pytest.mark.parametrize(
    "term, name",
    [
        ("np.sin(age)", "np.sin"),
        ("np.where(np.log(age) > 4, 1, 0)", "a factor"),
        ("C(age // 20)", "a factor"),
        ("I(np.log(age) > 4)", "a factor"),
        ("bs(np.log(age), df=2, degree=0)", "a spline with jumps"),
    ],
)
def test_the_rest_is_refused_by_name(term, name):
    with pytest.raises(TypeError, match=f"since {name}") as caught:
        to_onnx(FormulaTransformer(f"sex + {term}").fit(X), X)
    assert term in str(caught.value)


@pytest.mark.parametrize(
    "level, gap", [("c", None), ("c", pd.NA), ("None", pd.NA), ("<NA>", None)]
)
@pytest.mark.parametrize(
    "steps",
    [
        [],
        [FormulaTransformer("f")],
        [OneHotEncoder()],
        [SimpleImputer(strategy="most_frequent"), OneHotEncoder()],
        [SimpleImputer(strategy="constant"), OneHotEncoder()],
    ],
)
def test_none_and_na_are_gaps_unless_they_are_levels(steps, level, gap):
    rows = pd.DataFrame({"f": ["a", "a", "b", level, np.nan] * 8}, dtype=object)
    y = np.arange(40) % 7 < np.arange(40) % 5 + 1
    model = make_pipeline(*steps, NewtonLogit()).fit(rows, y)
    session = onnxruntime.InferenceSession(to_onnx(model, rows).SerializeToString())
    fed = np.array([["a"], ["a"], ["b"], [level], [gap]], object)
    assert_allclose(session.run(None, {"f": fed})[1], model.predict_proba(rows[:5]))


def test_a_comparison_behind_an_imputer_keeps_the_level_none():
    rows = pd.DataFrame({"f": ["a", "a", "None", np.nan]}, dtype=object)
    fill = SimpleImputer(strategy="most_frequent").set_output(transform="pandas")
    steps = make_pipeline(fill, FormulaTransformer("I(f == 'a')")).fit(rows)
    assert_allclose(run(to_onnx(steps, rows), rows)[0], steps.transform(rows))


@pytest.mark.parametrize(
    "term",
    [
        "cr(np.sqrt(age), df=4)",
        "cc(np.sqrt(age), df=4)",
        "np.minimum(np.sqrt(age), 7)",
        "np.maximum(7, np.sqrt(age))",
        "np.clip(np.sqrt(age), 6, 7)",
        "np.where(age < 50, np.sqrt(age), 0)",
        "np.log2(age)",
    ],
)
def test_a_term_that_python_refuses_gives_nan(term):
    graph = to_onnx(FormulaTransformer(term).fit(X), X)
    values = run(graph, X[:4].assign(age=[np.nan, np.inf, -1, 40]))[0]
    assert np.isnan(values[:3]).all()
    assert np.isfinite(values[3]).all()


@pytest.mark.parametrize("classes", [['ä"', "b"], [7, 3], [False, True], [1.0, 2.0]])
def test_the_graph_lists_its_classes_and_takes_the_given_columns(classes):
    model = make_pipeline(FormulaTransformer("age + sex"), NewtonLogit())
    model.fit(X, np.where(scores(X) > 0, *classes))
    graph = to_onnx(model, X[["age", "sex"]])
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    listed = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    assert listed == model.classes_.tolist()
    assert_same(model, graph, NEW[["age", "sex"]])
