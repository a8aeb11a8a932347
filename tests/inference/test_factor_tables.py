"""Tables, plots and graphs of models that were fitted straight from a frame."""

import enum

import dask.dataframe as dd
import numpy as np
import onnxruntime
import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.pipeline import make_pipeline

import sklearn_linear_book as book
from sklearn_linear_book._export.inputs import feeds_of
from sklearn_linear_book.export import to_onnx
from sklearn_linear_book.inference import anova, largest_weights, marginal_effects
from tests.support.frames import clinic, encoder

X, SCORE = clinic()
Y = SCORE > 0
LOGIT = book.NewtonLogit(C=np.inf)


def as_ours(name):
    """statsmodels' name of a term, such as ward[T.west], in our form."""
    name = name.replace("smokes[T.True]", "smokes").replace("Intercept", "intercept")
    return name.replace("[T.", "_").replace("[", "_").removesuffix("]")


@pytest.mark.parametrize("wards", [None, ["unused", "west", "north", "south", "east"]])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_summary_sets_levels_against_the_first(wards, fit_intercept):
    frame = X.fillna({"diet": "none"})
    if wards:
        frame["ward"] = pd.Categorical(frame["ward"], wards)
    frame["dose"], counts = np.log(frame["dose"]), np.exp(SCORE / 3).round()
    model = book.GeneralizedLinearModel(
        family="poisson", offset_column="dose", fit_intercept=fit_intercept
    )
    table = book.summary(model.fit(frame, counts), frame, counts)
    if wards:
        frame["ward"] = frame["ward"].cat.remove_unused_categories()
    expected = smf.glm(
        f"counts ~ {int(fit_intercept)} + ward + age + sex + smokes + diet",
        frame.assign(counts=counts),
        offset=frame["dose"],
        family=sm.families.Poisson(),
    ).fit(tol=1e-13)
    names = list(map(as_ours, expected.params.index))
    assert sorted(table.terms) == sorted(names)
    order = list(map(table.terms.index, names))
    assert_allclose(table.coef[order], expected.params, atol=1e-7)
    assert_allclose(table.stderr[order], expected.bse, rtol=1e-6)
    assert "'sex_f', 'diet_lean'" in " ".join(table.notes)


def test_a_ridges_table_has_differences_and_a_lassos_has_weights():
    ridge, lasso = (book.NewtonLogit(l1_ratio=r).fit(X, Y) for r in (0, 1))
    table = book.summary(ridge, X, Y)
    rows = pd.DataFrame(encoder(X).fit_transform(X), columns=ridge.coef_names_)
    scores = rows.assign(intercept=1)[table.terms] @ table.coef
    assert "ward_east" not in table.terms
    assert_allclose(scores, ridge.decision_function(X))
    assert_allclose(book.summary(lasso, X, Y).coef[1:], lasso.coef_[0])


@pytest.mark.parametrize("y", [Y, np.digitize(SCORE, [-1, 1])], ids=["two", "three"])
@pytest.mark.parametrize("analysis", [anova, marginal_effects])
def test_a_factor_is_one_term(analysis, y):
    models = clone(LOGIT), make_pipeline(encoder(X), clone(LOGIT))
    found, expected = (analysis(model.fit(X, y), X, y) for model in models)
    assert found.terms == expected.terms
    assert_allclose(found.pvalue, expected.pvalue, rtol=1e-5)


def test_effects_are_against_the_declared_level():
    frame = X.astype({"sex": pd.CategoricalDtype(["m", "f"])})
    model = clone(LOGIT).fit(frame, Y)
    effects = marginal_effects(model, frame, Y)
    f, m = (model.predict_proba(frame.assign(sex=each))[:, 1].mean() for each in "fm")
    assert effects.effect[effects.terms.index("sex_f")] == pytest.approx(f - m)


def test_intervals_and_wrappers():
    expected = book.summary(make_pipeline(encoder(X), clone(LOGIT)).fit(X, Y), X, Y)
    search = book.PathSearchCV(LOGIT, {"C": [np.inf]})
    for model in (
        clone(LOGIT),
        search,
        book.RescaledClassifier(LOGIT, target_prior=[1 - Y.mean(), Y.mean()]),
    ):
        table = book.summary(model.fit(X, Y), X, Y)
        assert table.deviance == pytest.approx(expected.deviance)
        assert_allclose(table.predict_interval(X[:5]), expected.predict_interval(X[:5]))


@pytest.mark.parametrize("wrap", [clone, book.RescaledClassifier])
def test_plots_and_largest_weights_name_the_levels(wrap):
    model = book.NewtonLogit().fit(X, Y)
    top = largest_weights(wrap(model).fit(X, Y), top=1).terms[1, 0]
    assert top == model.coef_names_[model.coef_.argmax()]
    grid = {"C" if wrap is clone else "estimator__C": [0.1, 1]}
    search = book.PathSearchCV(wrap(book.NewtonLogit(l1_ratio=1)), grid).fit(X, Y)
    display = book.plot.PathDisplay.from_estimator(search, X, Y)
    assert "ward_east" in " ".join(
        t.get_text() for t in display.figure_.findobj(pyplot.Text)
    )
    classes = np.digitize(SCORE, [-1, 1])
    lda = book.FisherLDA().fit(X, classes)
    display = book.plot.ProjectionDisplay.from_estimator(lda, X, classes)
    points = np.vstack([each.get_offsets() for each in display.ax_.collections])
    assert np.isclose(points[:, 0], lda.transform(X)[0, 0]).any()
    pyplot.close("all")


@pytest.mark.parametrize(
    "model",
    [
        book.NewtonLogit(),
        book.CrammerSingerSVM(kernel="rbf"),
        book.ECOCClassifier(code="ovr"),
        book.RescaledClassifier(),
        book.GeneralizedLinearModel(offset_column="dose", bounds=({"ward": 0}, None)),
    ],
    ids=repr,
)
def test_a_graph_takes_the_frames_columns(model):
    y = np.digitize(SCORE, [-1, 1])
    model = clone(model).fit(X, y)
    session = onnxruntime.InferenceSession(to_onnx(model, X).SerializeToString())
    new = X.assign(ward=X["ward"].replace("west", "annex"))
    feeds = {name: new[[name]].fillna({"diet": ""}).to_numpy() for name in new}
    with pytest.warns(book.UnseenLevelWarning):
        expected = model.predict(new)
    check = assert_array_equal if is_classifier(model) else assert_allclose
    check(session.run(None, feeds)[0], expected)


def test_levels_are_not_set_against_one_without_weight():
    frame, is_kept = X.fillna({"diet": "none"}), X["ward"] != "east"
    model = clone(LOGIT).fit(frame, Y, 1.0 * is_kept)
    table = book.summary(model, frame, Y, sample_weight=1.0 * is_kept)
    rows = frame.assign(y=1 * Y)[is_kept]
    expected = smf.logit("y ~ ward + age + sex + smokes + dose + diet", rows).fit(
        disp=0
    )
    order = [table.terms.index(as_ours(name)) for name in expected.params.index]
    assert_allclose(table.coef[order], expected.params, atol=1e-7)
    assert_allclose(table.stderr[order], expected.bse, rtol=1e-6)
    assert "against ['ward_north'," in " ".join(table.notes)


GROUP = np.arange(len(X)) % 3
Grade = enum.Enum("Grade", "a b c")


def in_arrow(*levels):
    return pa.table({"f": pa.array([levels[k] for k in GROUP]).dictionary_encode()})


ODD_FACTORS = {
    "fractions": pd.DataFrame({"f": pd.Categorical(GROUP / 4)}),
    "intervals and gaps": pd.DataFrame({"f": pd.cut(GROUP, [-1, 0, 1])}),
    "objects": pd.DataFrame({"f": [Grade(k + 1) for k in GROUP]}),
    "arrow text and gaps": in_arrow("a", "b", None),
    "arrow numbers": in_arrow(2, 3, 10),
}


@pytest.mark.parametrize("form", ODD_FACTORS)
def test_effects_and_graphs_read_any_kind_of_level(form):
    frame, means = ODD_FACTORS[form], pd.Series(SCORE).groupby(GROUP).mean().to_numpy()
    model = book.LeastSquares().fit(frame, SCORE)
    assert_allclose(marginal_effects(model, frame, SCORE).effect, means[1:] - means[0])
    session = onnxruntime.InferenceSession(to_onnx(model, frame).SerializeToString())
    assert_allclose(session.run(None, feeds_of(frame))[0], means[GROUP])


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        book.NewtonLogit(C=np.inf, class_weight="balanced"),
        book.OrdinalLogit(C=np.inf),
        book.GeneralizedLinearModel(family="poisson", offset_column="exposure"),
        book.LeastSquares(),
        book.RescaledClassifier(LOGIT),
    ],
    ids=lambda model: type(model).__name__,
)
def test_factors_on_dask_give_the_tables_of_memory(model):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 2)), columns=["exposure", "x"])
    X.insert(0, "shop", pd.Categorical(rng.choice(["a", "b", "c"], 200)))
    y = pd.Series(rng.integers(3, size=200))
    model, chunked = clone(model).fit(X, y), [dd.from_pandas(v, 3) for v in (X, y)]
    for report in (book.summary, anova):
        pd.testing.assert_frame_equal(
            report(model, *chunked).to_frame(), report(model, X, y).to_frame()
        )
