"""Frames with factors, against the same estimators behind a OneHotEncoder."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import sklearn_linear_book as book
from sklearn_linear_book import UnseenLevelWarning
from tests.support.frames import FACTORS, clinic, encoder

X, SCORE = clinic()
TARGETS = {
    "two": SCORE > 0,
    "many": np.digitize(SCORE, [-1, 0, 1]),
    "amount": np.exp(SCORE / 3),
}
CLASSIFIERS = [
    book.NewtonLogit(),
    book.NewtonLogit(C=np.inf),
    book.NewtonLogit(solver="cg", fit_intercept=False),
    book.NewtonLogit(l1_ratio=0.7, C=0.3),
    book.SoftmaxMarginClassifier(),
    book.OrdinalLogit(),
    book.FisherLDA(),
    book.FisherLDA(shrinkage="auto"),
    book.CrammerSingerSVM(tol=1e-9, solver="newton"),
    book.CrammerSingerSVM(kernel="rbf", tol=1e-8),
    book.ECOCClassifier(random_state=0),
    book.ECOCClassifier(book.FisherLDA(), code="discriminant"),
    book.RescaledClassifier(),
    book.RescaledClassifier(strategy="undersample", random_state=0),
]
REGRESSORS = [
    book.LeastSquares(),
    book.LeastSquares(alpha=3, l1_ratio=0.5),
    book.LogLinearRegression(estimate="mean"),
    book.GeneralizedLinearModel(family="gamma", link="log"),
    book.GeneralizedLinearModel(family="poisson", alpha=1),
]
CASES = [(model, kind) for model in CLASSIFIERS for kind in ("two", "many")]
CASES += [(model, "amount") for model in REGRESSORS]
WEIGHT = np.arange(len(X)) % 4


def outputs(model, X):
    return model.decision_function(X) if is_classifier(model) else model.predict(X)


def as_polars(frame):
    return pl.DataFrame(frame.astype(object).where(frame.notna(), None).to_dict("list"))


@pytest.mark.parametrize(("model", "kind"), CASES, ids=repr)
@pytest.mark.parametrize("weight", [None, WEIGHT], ids=["plain", "weighted"])
def test_a_model_equals_itself_behind_an_encoder(model, kind, weight):
    before, y = X.copy(), TARGETS[kind]
    design = (steps := encoder(X)).fit_transform(X)
    found, expected = (clone(model).fit(each, y, weight) for each in (X, design))
    assert_allclose(outputs(found, X), outputs(expected, design), atol=2e-4)
    assert found.n_features_in_ == X.shape[1]
    assert_array_equal(found.feature_names_in_, X.columns)
    if hasattr(found, "coef_names_"):
        assert_array_equal(found.coef_names_, steps.get_feature_names_out())
        assert_allclose(found.coef_, expected.coef_, atol=2e-4)
    pd.testing.assert_frame_equal(X, before)


FORMS = {
    "object": lambda X: X.astype(dict.fromkeys(FACTORS, object)),
    "category": lambda X: X.astype(dict.fromkeys(FACTORS, "category")),
    "other categories": lambda X: X.assign(
        ward=pd.Categorical(X["ward"], ["unused", "west", "south", "north", "east"])
    ),
    "nullable": lambda X: X.convert_dtypes(),
    "arrow": lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
    "polars": as_polars,
    "polars categorical": lambda X: as_polars(X).cast({"ward": pl.Categorical}),
    "polars enum": lambda X: as_polars(X).cast({"sex": pl.Enum(["m", "x", "f"])}),
}


@pytest.mark.parametrize("form", FORMS)
def test_levels_are_matched_by_value(form):
    y, other = TARGETS["two"], FORMS[form](X)
    plain, model = book.NewtonLogit().fit(X, y), book.NewtonLogit().fit(other, y)
    assert_array_equal(model.coef_names_, plain.coef_names_)
    assert_allclose(model.coef_, plain.coef_, atol=1e-12)
    assert_allclose(outputs(plain, other), outputs(model, X), atol=1e-12)


@pytest.mark.parametrize(
    "chosen", [["code"], [1], [-1], [False, True], np.array([1]), pd.Index(["code"])]
)
@pytest.mark.parametrize("form", [lambda X: X, as_polars])
def test_numbers_can_be_named_as_factors(chosen, form):
    code = np.array([10, 9, np.nan, 200])[np.arange(len(X)) % 4]
    frame = form(pd.DataFrame({"age": X["age"], "code": code}))
    model = book.LeastSquares(alpha=1, categorical_features=chosen).fit(frame, SCORE)
    assert model.coef_names_.tolist()[1:] == [
        f"code_{level}" for level in (9.0, 10.0, 200.0, "nan")
    ]
    design = np.c_[X["age"], np.eye(4)[[1, 0, 3, 2]][np.arange(len(X)) % 4]]
    assert_allclose(model.coef_, book.LeastSquares(alpha=1).fit(design, SCORE).coef_)


def test_arrays_and_lists_can_have_factors():
    rows, expected = X.to_numpy(), book.LeastSquares().fit(X, SCORE).predict(X)
    chosen = X.columns.isin(FACTORS)
    model = book.LeastSquares(categorical_features=chosen).fit(rows, SCORE)
    assert_allclose(model.predict(rows.tolist()), expected)
    codes = np.c_[np.arange(12) % 3, np.arange(12.0)]
    model.set_params(categorical_features=[0]).fit(codes, codes[:, 0] == 1)
    assert_allclose(model.predict(codes), codes[:, 0] == 1, atol=1e-12)
    with pytest.raises(TypeError, match="sparse"):
        model.fit(sparse.csr_array(codes), codes[:, 1])


def test_intervals_keep_their_order_and_match_their_text():
    bands = pd.DataFrame({"age": pd.cut(X["age"], [0, 50, 60, 100, 200])})
    model = book.LeastSquares().fit(bands, SCORE)
    assert model.coef_names_.tolist() == [
        "age_(0, 50]",
        "age_(50, 60]",
        "age_(60, 100]",
    ]
    assert_array_equal(model.predict(bands.astype(str)), model.predict(bands))


@pytest.mark.parametrize("new", ["annex", None])
def test_an_unseen_level_has_the_weight_zero(new):
    model = book.LeastSquares(alpha=1).fit(X, SCORE)
    row = X[:1].assign(ward="east")
    weight = model.coef_[model.coef_names_ == "ward_east"]
    with pytest.warns(UnseenLevelWarning, match=f"'ward'.*{new}") as caught:
        found = model.predict(row.assign(ward=new))
    assert caught[0].filename == __file__
    assert_allclose(found, model.predict(row) - weight)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: X.assign(age=X["age"].where(X.index > 0)), "'age'.*NaN"),
        (lambda X: X.assign(age=np.inf), "infinity"),
        (lambda X: X.assign(key=X.index.astype(str)), "'key'.*looks like an ID"),
        (lambda X: X.assign(sex=[1, "f"] * (len(X) // 2)), "'sex'.*mixes int, str"),
        (lambda X: X.assign(sex=[[1]] * len(X)), "'sex'.*cannot be levels"),
        (lambda X: X.rename(columns={"sex": "ward"}), "more than one.*'ward'"),
        (lambda X: X.assign(day=pd.Timestamp("2020")), "'day'.*dates"),
        (lambda X: X.assign(z=1j), "'z'.*Complex"),
        (lambda X: X[:0], "no rows"),
    ],
)
def test_a_bad_column_is_named(change, message):
    frame = change(X)
    with pytest.raises(ValueError, match=message):
        book.NewtonLogit().fit(frame, TARGETS["two"][: len(frame)])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: X.assign(sex=1), "'sex' of X holds numbers"),
        (lambda X: X.assign(age=X["age"].astype(str)), "'age'.*not numeric"),
        (lambda X: X.assign(age=X["age"].astype("category")), "'age'.*categories"),
        (lambda X: X.drop(columns="sex"), "sex"),
        (lambda X: X[X.columns[::-1]], "same order"),
    ],
)
def test_a_column_that_changes_after_the_fit_is_named(change, message):
    model = book.NewtonLogit().fit(X, TARGETS["two"])
    with pytest.raises(ValueError, match=message):
        model.predict(change(X))


@pytest.mark.parametrize(
    ("chosen", "message"),
    [
        (None, "not numeric"),
        (["sex"], "'ward'.*not numeric"),
        (["wrd"], "'wrd'"),
        ([9], "has 6 columns"),
        ([True], "mask of 1"),
    ],
)
def test_a_wrong_choice_of_factors(chosen, message):
    with pytest.raises(ValueError, match=message):
        book.FisherLDA(categorical_features=chosen).fit(X, TARGETS["two"])


def test_parameters_go_by_the_frames_names():
    frame, y = X.assign(dose=np.log(X["dose"])), np.round(TARGETS["amount"])
    design = (steps := encoder(frame)).fit_transform(frame)
    names = pd.Index(steps.get_feature_names_out())
    poisson = book.GeneralizedLinearModel(family="poisson", alpha=20, l1_ratio=0.5)
    found = clone(poisson).set_params(
        penalty_factor={"ward": 0.1}, bounds=({"diet": 0}, None), offset_column="dose"
    )
    expected = poisson.set_params(
        penalty_factor=np.where(names.str.startswith("ward"), 0.1, 1),
        bounds=(np.where(names.str.startswith("diet"), 0, -np.inf), None),
        offset_column=names.get_loc("dose"),
    )
    assert_allclose(found.fit(frame, y).coef_, expected.fit(design, y).coef_, atol=1e-6)
    assert_allclose(found.predict(frame), expected.predict(design), rtol=1e-6)
    assert found.score(frame, y) == pytest.approx(expected.score(design, y))
    with pytest.raises(ValueError, match="'ward' is a factor"):
        found.set_params(offset_column="ward").fit(frame, y)


@pytest.mark.parametrize("model", [book.LeastSquares(alpha=1), book.FisherLDA()])
def test_batches_need_their_levels_declared(model):
    frame = X.drop(columns="diet").sort_values("ward")
    y = TARGETS["two"][frame.index]
    more = {"classes": [False, True]} if is_classifier(model) else {}
    with pytest.raises(ValueError, match="'ward'.*first batch lacked"):
        stream = clone(model).partial_fit(frame[:60], y[:60], **more)
        stream.partial_fit(frame[60:], y[60:])
    frame = frame.astype({"ward": "category"})
    stream = clone(model).partial_fit(frame[:60], y[:60], **more)
    stream.partial_fit(frame[60:], y[60:])
    assert_allclose(stream.coef_, clone(model).fit(frame, y).coef_, atol=1e-9)


@pytest.mark.parametrize("scoring", ["neg_log_loss", "roc_auc"])
def test_a_search_is_silent_on_a_level_that_one_fold_holds(scoring):
    frame, y = X.assign(ward=X["ward"].where(X.index > 0, "annex")), TARGETS["two"]
    grid, model = [0.01, 1, 100], book.NewtonLogit(tol=1e-12)
    found = book.PathSearchCV(model, {"C": grid}, scoring=scoring).fit(frame, y)
    steps = make_pipeline(encoder(frame, handle_unknown="ignore"), model)
    expected = GridSearchCV(steps, {"newtonlogit__C": grid}, scoring=scoring)
    scores = (s.cv_results_["mean_test_score"] for s in (found, expected.fit(frame, y)))
    assert_allclose(*scores, rtol=1e-6)


def test_leave_one_out_and_paths():
    design, model = encoder(X).fit_transform(X), book.LeastSquares()
    search = book.PathSearchCV(model, {"alpha": [1, 30]}, cv="loo")
    found, expected = (clone(search).fit(each, SCORE) for each in (X, design))
    assert found.best_score_ == pytest.approx(expected.best_score_)
    lasso = book.NewtonLogit(l1_ratio=0.9)
    paths = [
        book.regularization_path(lasso, Z, SCORE > 0, alphas=5) for Z in (X, design)
    ]
    assert_allclose(paths[0].coefs, paths[1].coefs, atol=1e-4)


def test_a_refit_forgets_the_factors():
    for model in (book.NewtonLogit(), book.ECOCClassifier(code="ovr")):
        numbers, y = X[["age", "dose"]].to_numpy(), TARGETS["many"]
        expected = outputs(clone(model).fit(numbers, y), numbers)
        assert_allclose(outputs(model.fit(X, y).fit(numbers, y), numbers), expected)


def test_a_saved_model_holds_plain_values():
    frame = X.assign(band=pd.cut(X["age"], 3))
    model = book.NewtonLogit().fit(frame, TARGETS["two"])
    saved = skops.io.dumps(model)
    trusted = skops.io.get_untrusted_types(data=saved)
    assert trusted == ["sklearn_linear_book.logit.NewtonLogit"]
    for loaded in (skops.io.loads(saved, trusted), pickle.loads(pickle.dumps(model))):
        assert_array_equal(outputs(loaded, frame), outputs(model, frame))


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("columns", [["shop"], ["age", "shop", "ward", "dose"]])
@pytest.mark.parametrize(
    "model",
    [book.NewtonLogit(C=10, solver="cg", tol=1e-14), book.LeastSquares(alpha=0.1)],
)
def test_a_factor_of_many_levels(model, columns, fit_intercept):
    frame, score = clinic(3000)
    frame = frame.assign(shop=(frame.index % 1100).astype(str))[columns]
    model, y = clone(model).set_params(fit_intercept=fit_intercept), score > 0
    model.fit(frame, y)
    design = pd.get_dummies(frame, dtype=float)[model.coef_names_].to_numpy()
    w, z = model.coef_.ravel(), outputs(model, frame)
    slopes = (expit(z) if is_classifier(model) else z) - y
    gradient = np.append(slopes @ design + 0.1 * w, slopes.sum() * fit_intercept)
    assert np.abs(gradient).max() < 1e-3


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        (book.NewtonLogit(l1_ratio=1), "two"),
        (book.NewtonLogit(l1_ratio=1, feature_groups="columns"), "many"),
        (book.NewtonLogit(), "many"),
        (book.NewtonLogit(C=np.inf, bounds=({"age": 0}, None)), "two"),
        (book.SoftmaxMarginClassifier(l1_ratio=1), "two"),
        (book.OrdinalLogit(l1_ratio=1), "two"),
        (
            book.GeneralizedLinearModel(
                family="poisson", alpha=1, l1_ratio=1, offset_column="smokes"
            ),
            "amount",
        ),
    ],
    ids=repr,
)
def test_an_unseen_level_lies_amid_those_of_an_unpenalised_factor(model, kind):
    """The limit of a vanishing ridge on the levels is the split to expect."""
    model = clone(model).set_params(penalty_factor={"ward": 0, "diet": 0}, tol=1e-12)
    y, weight = TARGETS[kind], WEIGHT * (X["ward"] != "east")
    found = clone(model).fit(X, y, weight)
    wards = ["north", "south", "west", "east", "annex"]
    with pytest.warns(UnseenLevelWarning):
        rows = outputs(found, X.iloc[[0] * 5].assign(ward=wards))
    scores = rows if is_classifier(model) else np.log(rows)
    assert_allclose(scores[3:], [scores[:3].mean(axis=0)] * 2, atol=1e-6)
    # The same optimum, reached without the model knowing of any factor.
    steps = encoder(X).set_output(transform="pandas")
    design = steps.fit_transform(X)
    free = design.columns[design.columns.str.match("ward|diet")]
    model.set_params(penalty_factor=dict.fromkeys(free, 0))
    if model.feature_groups:
        model.set_params(feature_groups=design.columns.str.split("_").str[0])
    expected = outputs(model.fit(design, y, weight), design)
    assert_allclose(outputs(found, X)[weight > 0], expected[weight > 0], atol=1e-4)


def test_a_path_centres_an_unpenalised_factor():
    model = book.NewtonLogit(l1_ratio=1, penalty_factor={"ward": 0})
    path = book.regularization_path(model, X, TARGETS["two"], alphas=4)
    assert_allclose(path.coefs[:, 0, :4].sum(axis=1), 0, atol=1e-12)


def test_a_code_counts_the_levels_behind_a_wrapped_learner():
    """There are enough of them to overfit, so the probabilities need held-out rows."""
    y, design = TARGETS["two"], encoder(X).fit_transform(X)
    model = book.ECOCClassifier(book.RescaledClassifier(), random_state=0)
    found, expected = (clone(model).fit(Z, y).predict_proba(Z) for Z in (X, design))
    assert_allclose(found, expected, atol=1e-6)


def test_objects_in_polars_are_read_as_in_pandas():
    """Text that looks like numbers would otherwise get a slope."""
    code = np.array(["1", "20", "3"])[np.arange(len(X)) % 3].tolist()
    columns = {"code": code, "age": X["age"].tolist()}
    frame = pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.Object))
    design = np.c_[np.eye(3)[np.arange(len(X)) % 3], X["age"]]
    expected = design @ np.linalg.lstsq(design, SCORE)[0]
    assert_allclose(book.LeastSquares().fit(frame, SCORE).predict(frame), expected)


@pytest.mark.parametrize(
    "model",
    [
        book.NewtonLogit(),
        book.LeastSquares(),
        book.ECOCClassifier(),
        book.RescaledClassifier(),
        book.FormulaTransformer("age"),
    ],
    ids=repr,
)
def test_a_lazy_frame_is_refused_with_the_fix(model):
    with pytest.raises(TypeError, match=r"X\.collect\(\)"):
        clone(model).fit(as_polars(X).lazy(), 1 * TARGETS["two"])


@pytest.mark.parametrize(
    "model",
    [
        book.NewtonLogit(),
        book.LeastSquares(),
        book.GeneralizedLinearModel(),
        book.FisherLDA(),
        book.CrammerSingerSVM(),
        book.ECOCClassifier(),
        book.RescaledClassifier(),
    ],
    ids=repr,
)
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("names", [["age", "dose"], ["ward", "age", "dose"]], ids=len)
@pytest.mark.parametrize("form", [lambda X: X, as_polars], ids=["pandas", "polars"])
def test_a_number_that_is_not_finite_is_named(model, value, names, form):
    y, bad = (
        1 * TARGETS["two"],
        form(X[names].assign(dose=X["dose"].mask(WEIGHT > 2, value))),
    )
    fitted = clone(model).fit(form(X[names]), y)
    for call in (lambda: clone(model).fit(bad, y), lambda: fitted.predict(bad)):
        with pytest.raises(ValueError, match=r"columns? \[?'dose'"):
            call()


def test_a_factor_is_no_id_because_a_draw_has_few_rows():
    shop = np.arange(3000) % 600
    frame, y = pd.DataFrame({"shop": shop.astype(str)}), np.arange(3000) < 40
    model = book.RescaledClassifier(strategy="undersample", random_state=0)
    design = np.eye(600)[shop]
    with pytest.warns(UnseenLevelWarning):
        found = clone(model).fit(frame, y).predict_proba(frame)
    assert_allclose(found, clone(model).fit(design, y).predict_proba(design), atol=1e-5)
    search = book.PathSearchCV(
        model, {"estimator__C": [0.1, 1]}, cv=2, scoring="neg_log_loss"
    )
    scores = (
        clone(search).fit(Z, y).cv_results_["mean_test_score"] for Z in (frame, design)
    )
    assert_allclose(*scores, atol=1e-5)
    with pytest.raises(ValueError, match=r"3,000 rows, so it looks like an ID"):
        model.fit(frame.assign(shop=frame.index.astype(str)), y)


@pytest.mark.parametrize("on_dask", [False, True])
def test_a_codes_learners_centre_an_unpenalised_factor(on_dask):
    learner = book.NewtonLogit(l1_ratio=1, penalty_factor={"ward": 0}, tol=1e-12)
    y = np.digitize(SCORE, [-1, 1])
    frame = X.assign(ward=X["ward"].mask((y == 0) & (WEIGHT == 0), "annex"))
    data = frame, y
    if on_dask:
        dd = pytest.importorskip("dask.dataframe")
        data = dd.from_pandas(frame, 2).categorize(), dd.from_pandas(pd.Series(y), 2)
    with pytest.warns(book.SeparationWarning):
        model = book.ECOCClassifier(learner, code="ovo", cv=None).fit(*data)
    # One learner has no row of the first class, and so none of the annex.
    place = np.flatnonzero(model.code_[0] == 0)[0]
    column, found = model.code_[y, place], model.estimators_[place]
    alone = clone(learner).fit(frame[column != 0], column[column != 0] > 0)
    assert_allclose(found.coef_[0], [0, *alone.coef_[0]], atol=1e-4)
    assert_allclose(found.intercept_, alone.intercept_, atol=1e-4)


@pytest.mark.parametrize("n_shops", [20, 1500])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_least_squares_puts_an_unseen_level_amid_unpenalised_ones(n_shops, l1_ratio):
    rng = np.random.default_rng(0)
    shop, dept = rng.integers(n_shops, size=2000), rng.choice(list("aaabcd"), 2000)
    frame = pd.DataFrame({"shop": shop.astype(str), "dept": dept})
    y, weight = 100 + 3 * (dept == "b") + rng.normal(size=2000), dept != "d"
    model = book.LeastSquares(alpha=5, l1_ratio=l1_ratio, penalty_factor={"dept": 0})
    rows = frame.iloc[[0] * 5].assign(dept=list("abcde"))
    with pytest.warns(UnseenLevelWarning):
        found = model.fit(frame, y, weight).predict(rows)
    assert_allclose(found[3:], found[:3].mean(), atol=1e-8)
    assert_allclose(found[:3] - found[0], [0, 3, 0], atol=0.3)


@pytest.mark.parametrize(
    "model",
    [
        book.RescaledClassifier(strategy="easy_ensemble", random_state=0),
        book.ECOCClassifier(make_pipeline(book.NewtonLogit()), code="ovr", cv=None),
    ],
    ids=["members", "learners"],
)
def test_many_inner_models_warn_once_of_a_column(model):
    model, rows = clone(model).fit(X, TARGETS["many"]), X[:2].assign(ward="annex")
    for _ in range(2):  # One call does not silence the next.
        with pytest.warns(UnseenLevelWarning) as caught:
            model.predict_proba(rows)
        assert sum("'ward'" in str(each.message) for each in caught) == 1


def test_a_gap_and_the_level_nan_have_different_names():
    frame = pd.DataFrame({"f": pd.Series(["nan", None, "a"], dtype=object)})
    model = book.LeastSquares(fit_intercept=False).fit(frame, [1, 2, 3])
    found = dict(zip(model.coef_names_, model.coef_, strict=True))
    assert found == pytest.approx({"f_nan": 1, "f_nan_": 2, "f_a": 3})
