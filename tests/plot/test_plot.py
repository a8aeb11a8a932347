import io
import subprocess
import sys
from html import unescape

import matplotlib
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from imblearn.under_sampling import RandomUnderSampler
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_wine, make_blobs
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import NotFittedError
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_linear_book as book
from sklearn_linear_book.plot import (
    CodeMatrixDisplay,
    CoefficientDisplay,
    ConvergenceDisplay,
    CostCurveDisplay,
    PathDisplay,
    ProjectionDisplay,
)

WINE, KINDS = load_wine(return_X_y=True, as_frame=True)
X, IS_FIRST = WINE[["alcohol", "ash"]], KINDS == 0


def scaled(*models):
    return make_pipeline(StandardScaler(), *models)


def texts(artists):
    return [artist.get_text() for artist in artists]


def test_projection_equals_scikit_learns_from_the_middle_of_a_pipeline():
    sampler = RandomUnderSampler(sampling_strategy={0: 59})
    model = make_sampling_pipeline(
        StandardScaler(), sampler, book.FisherLDA(unbiased=True), book.NewtonLogit()
    ).fit(WINE, KINDS)
    display = ProjectionDisplay.from_estimator(model, WINE, KINDS, components=(1, 0))
    expected = LinearDiscriminantAnalysis().fit_transform(WINE, KINDS)[:, ::-1]
    drawn = np.vstack([points.get_offsets() for points in display.artists_])
    ratio = np.abs(drawn / expected)  # signs are free, and so is the divisor of S_w
    assert_allclose(ratio, ratio[0, 0])
    assert texts(display.ax_.get_legend().get_texts()) == ["0", "1", "2"]


def test_one_direction_gives_a_density_for_each_class():
    model = book.FisherLDA().fit(X, IS_FIRST)
    display = ProjectionDisplay.from_estimator(model, X, IS_FIRST, lw=3)
    for label, stairs in zip(model.classes_, display.artists_, strict=True):
        density, edges, _ = stairs.get_data()
        counts = np.histogram(model.transform(X[label == IS_FIRST]), edges)[0]
        assert_allclose(density * np.diff(edges), counts / counts.sum())
        assert stairs.get_linewidth() == 3


@pytest.mark.parametrize("decoding", ["learned", "hamming"])
def test_code_matrices_have_each_class_name_beside_its_row(decoding):
    y = KINDS.map({0: "c", 1: "a", 2: "b"})
    ecoc = book.ECOCClassifier(code="ovr", decoding=decoding)
    display = CodeMatrixDisplay.from_estimator(scaled(ecoc).fit(X, y), cmap="PiYG")
    expected = [2 * np.eye(3) - 1, getattr(ecoc, "learned_code_", None)]
    assert len(display.images_) == 1 + (decoding == "learned")
    ticks = display.ax_.get_yticks().reshape(-1, 3)
    for image, code, rows in zip(display.images_, expected, ticks, strict=False):
        assert_array_equal(image.get_array(), code)
        assert_allclose(rows - image.get_extent()[3], [0.5, 1.5, 2.5])
        assert image.norm(0) == 0.5
    assert texts(display.ax_.get_yticklabels()) == list("abc") * len(ticks)


@pytest.mark.slow
def test_convergence_of_several_fits_on_one_axes():
    _, ax = pyplot.subplots()
    for solver in ("newton", "cvxpy"):
        model = scaled(book.CrammerSingerSVM(solver=solver)).fit(X, KINDS)
        display = ConvergenceDisplay.from_estimator(model, name=f"_{solver}", ax=ax)
        assert display.line_.get_ydata()[-1] == max(model[-1].duality_gap_, 2**-52)
    assert (display.ax_, ax.get_yscale()) == (ax, "log")
    assert texts(ax.get_legend().get_texts()) == ["_newton", "_cvxpy"]
    search = GridSearchCV(scaled(book.NewtonLogit()), {}).fit(X, KINDS)
    logit = search.best_estimator_[-1]
    last = ConvergenceDisplay.from_estimator(search).line_.get_xydata()[-1]
    assert_allclose(last, [logit.n_iter_, logit.objective_])


@pytest.mark.parametrize("strategy", ["threshold", "easy_ensemble"])
def test_cost_curve_equals_the_cost_counted_at_each_threshold(strategy):
    costs, weight = np.array([[-1, 2], [7, 0]]), np.arange(len(X)) % 3
    rescaled = book.RescaledClassifier(strategy=strategy, cost_matrix=costs)
    rounded = X.round()  # for ties
    model = scaled(rescaled.set_params(random_state=0)).fit(rounded, IS_FIRST)
    display = CostCurveDisplay.from_estimator(
        model, rounded, IS_FIRST, sample_weight=weight
    )
    rows = model[0].transform(rounded)
    p = np.mean([each.predict_proba(rows)[:, 1] for each in rescaled.estimators_], 0)

    def cost(predicted):
        return np.average(costs[IS_FIRST * 1, predicted * 1], weights=weight)

    thresholds, drawn = display.line_.get_data()
    assert_allclose(drawn, [cost(p > t) for t in thresholds])
    marked = [[rescaled.threshold_, cost(model.predict(rounded))]]
    assert_allclose(display.marker_.get_xydata(), marked)


def test_cost_without_costs_is_the_balanced_error():
    model = book.RescaledClassifier().fit(X, IS_FIRST)
    display = CostCurveDisplay.from_estimator(model, X, IS_FIRST)
    expected = 1 - balanced_accuracy_score(IS_FIRST, model.predict(X))
    assert_allclose(display.marker_.get_ydata(), expected)


def test_odds_ratios_and_intervals_equal_those_of_statsmodels():
    model = book.NewtonLogit(C=np.inf).fit(X, IS_FIRST)
    display = CoefficientDisplay.from_estimator(
        model, X, IS_FIRST, exponentiate=True, level=0.9
    )
    peer = sm.Logit(IS_FIRST * 1, sm.add_constant(X)).fit(disp=False)
    limits = np.array(display.intervals_[0].get_segments())[..., 0]
    assert_allclose(display.points_[0].get_xdata(), np.exp(peer.params[1:]), 1e-6)
    assert_allclose(limits, np.exp(peer.conf_int(0.1)[1:]), 1e-6)
    assert texts(display.ax_.get_yticklabels()) == ["alcohol", "ash"]
    assert display.ax_.get_xlabel().startswith("Odds ratio, with 90%")


def test_chosen_terms_and_classes():
    model = book.NewtonLogit(C=np.inf).fit(X, KINDS)
    display = CoefficientDisplay.from_estimator(
        model, X, KINDS, terms=["ash", "intercept"], classes=[2]
    )
    peer = sm.MNLogit(KINDS, sm.add_constant(X)).fit(disp=False).params[1]
    (points,) = display.points_
    assert_allclose(points.get_xdata(), peer[["ash", "const"]], 1e-6)


def test_missing_estimates_and_intervals_say_why():
    twice = X.assign(again=X["ash"])
    model = book.LeastSquares().fit(twice, KINDS)
    (text,) = CoefficientDisplay.from_estimator(model, twice, KINDS).ax_.texts
    assert (text.get_text(), text.get_position()[1]) == ("aliased", 2)
    model = book.NewtonLogit().fit(X, IS_FIRST)
    display = CoefficientDisplay.from_estimator(model, X, IS_FIRST)
    assert "no intervals" in display.ax_.get_xlabel()


def test_a_term_without_an_error_says_so():
    lone = X.assign(first=1.0 * (np.arange(len(X)) == 0))
    model = book.LeastSquares().fit(lone, KINDS)
    display = CoefficientDisplay.from_estimator(model, lone, KINDS, cov="HC3")
    assert [text.get_text() for text in display.ax_.texts] == ["no error"]


def every_display(names):
    rows, codes = make_blobs(
        40 * len(names), 2, centers=len(names), cluster_std=20, random_state=0
    )
    rows, y = pd.DataFrame(rows, columns=names[:2]), np.array(names)[codes]
    two = np.array(names)[codes % 2]
    logit = book.NewtonLogit(C=np.inf).fit(rows, y)
    ecoc = book.ECOCClassifier(code="ovr", code_loss="softmax").fit(rows, y)
    rescaled = book.RescaledClassifier().fit(rows, two)
    yield ProjectionDisplay.from_estimator(book.FisherLDA().fit(rows, y), rows, y)
    yield CodeMatrixDisplay.from_estimator(ecoc)
    yield CoefficientDisplay.from_estimator(logit, rows, y)
    yield ConvergenceDisplay.from_estimator(logit, name=names[1])
    yield CostCurveDisplay.from_estimator(rescaled, rows, two)


@pytest.mark.slow
def test_26_long_names_stay_text_and_inside_the_figure():
    names = [
        rf"_{k:02} pays $5 or \nothing^_ <b> to $10 in the north" for k in range(26)
    ]
    for display in every_display(names):
        page = io.StringIO()
        with matplotlib.rc_context({"svg.fonttype": "none"}):
            display.figure_.savefig(page, format="svg")
        assert f"{names[1]}</text>" in unescape(page.getvalue())
        display.figure_.draw_without_rendering()
        drawn = display.figure_.get_tightbbox().extents
        assert (drawn[:2] >= 0).all()
        assert (drawn[2:] <= display.figure_.get_size_inches()).all()


def test_misuse_names_the_cause():
    lda, logit = book.FisherLDA().fit(X, KINDS), book.NewtonLogit().fit(X, IS_FIRST)
    two, three = (book.RescaledClassifier().fit(X, y) for y in (IS_FIRST, KINDS))
    tiny = book.NewtonLogit(C=np.inf).fit(X / 1000, IS_FIRST)
    project, cost = ProjectionDisplay.from_estimator, CostCurveDisplay.from_estimator
    converge = ConvergenceDisplay.from_estimator
    coefficients = CoefficientDisplay.from_estimator
    for call, message in [
        (lambda: project(logit, X, KINDS), "draws a FisherLDA.*got NewtonLogit"),
        (lambda: project(lda, X, KINDS[1:]), "178 rows but y has 177"),
        (lambda: project(lda, X, KINDS + 1), "label 3"),
        (lambda: project(lda, X, KINDS, components=(0, 2)), "from 0 to 1"),
        (lambda: converge(logit, quantity="duality_gap"), "records no"),
        (lambda: cost(three, X, KINDS), "two classes, not 3"),
        (lambda: cost(two, X[:5], IS_FIRST[:5]), r"no row of \[False\]"),
        (lambda: coefficients(logit, X, IS_FIRST, terms=["age"]), "names from"),
        (
            lambda: coefficients(tiny, X / 1000, IS_FIRST, exponentiate=True),
            "too large",
        ),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()
    with pytest.raises(NotFittedError):
        CodeMatrixDisplay.from_estimator(scaled(book.ECOCClassifier()))
    assert not pyplot.get_fignums()


@pytest.mark.slow
def test_without_matplotlib_the_error_names_the_extra():
    program = """
import sys; sys.modules["matplotlib"] = None
from sklearn_linear_book import NewtonLogit, plot
plot.ConvergenceDisplay.from_estimator(NewtonLogit().fit([[0], [1]], [0, 1]))
"""
    run = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True
    )
    assert "extra [plot]" in run.stderr


def test_largest_coefficients_of_a_text_model():
    X = sparse.random_array((300, 50_000), density=3e-3, format="csr", rng=0)
    y = np.arange(300) % 3
    model = book.NewtonLogit().fit(X, y)
    against_first = model.coef_[1:] - model.coef_[0]
    largest = np.argsort(-np.abs(against_first).max(axis=0))[:5]
    display = CoefficientDisplay.from_estimator(model, X, y, top=5)
    names = [label.get_text() for label in display.ax_.get_yticklabels()]
    assert names == [f"x{j}" for j in largest]
    assert_allclose([p.get_xdata() for p in display.points_], against_first[:, largest])
    points = display.plot(terms=["x7", "x3"]).points_
    assert_allclose(points[0].get_xdata(), against_first[0, [7, 3]], atol=1e-12)
    with pytest.raises(ValueError, match="top="):
        display.plot()
    with pytest.raises(ValueError, match="not at its optimum"):
        CoefficientDisplay.from_estimator(model, X, y[::-1], top=5)


@pytest.mark.slow
def test_path_shows_the_scores_and_the_weights_of_plain_fits():
    frame = WINE.rename(columns={"proline": "_$5 to $10"})
    Cs, model = [1.0, 0.01, 0.1, 10.0], scaled(book.NewtonLogit(l1_ratio=1))
    grid = {"newtonlogit__C": Cs, "newtonlogit__fit_intercept": [True, False]}
    search = book.PathSearchCV(model, grid, scoring="neg_log_loss").fit(frame, IS_FIRST)
    display = PathDisplay.from_estimator(search, frame, IS_FIRST)
    model.set_params(**search.best_params_)
    plain = GridSearchCV(model, {"newtonlogit__C": sorted(Cs)}, scoring="neg_log_loss")
    means = plain.fit(frame, IS_FIRST).cv_results_["mean_test_score"]
    assert_allclose(display.line_.get_xydata(), np.c_[sorted(Cs), means], rtol=1e-3)
    fits = (model.set_params(newtonlogit__C=C).fit(frame, IS_FIRST) for C in sorted(Cs))
    coefs = np.array([fit[-1].coef_[0] for fit in fits])
    legend = display.coef_ax_.get_legend()
    lines = {line.get_color(): line for line in display.coef_lines_}
    for text, handle in zip(legend.get_texts(), legend.legend_handles, strict=True):
        column = frame.columns.get_loc(text.get_text())
        drawn = lines[handle.get_color()].get_ydata()
        assert_allclose(drawn, coefs[:, column], atol=1e-3)
        assert not text.get_parse_math()
    assert "_$5 to $10" in texts(legend.get_texts())
    assert len(display.coef_lines_) == coefs.any(axis=0).sum()
    assert display.ax_.lines[-1].get_xdata()[0] == search.best_params_["newtonlogit__C"]


def test_path_of_a_model_without_weights_shows_its_score():
    grid, metrics = {"estimator__C": [0.1, 1], "C": [1, 2]}, ["accuracy", "f1_macro"]
    model = book.ECOCClassifier(random_state=0)
    search = book.PathSearchCV(model, grid, scoring=metrics, refit="f1_macro", cv=2)
    search.fit(X, KINDS)
    display = PathDisplay.from_estimator(search, parameter="C")
    assert (display.ax_.get_ylabel(), display.coef_ax_) == ("f1_macro", None)
    assert display.line_.get_ydata().max() == search.best_score_
    with pytest.raises(ValueError, match="Choose parameter from"):
        PathDisplay.from_estimator(search)
    with pytest.raises(ValueError, match="Leave out X and y"):
        PathDisplay.from_estimator(search, X, KINDS, parameter="C")
    with pytest.raises(TypeError, match="Pass a fitted PathSearchCV"):
        PathDisplay.from_estimator(search.best_estimator_)
