"""Data as people hold it gives the result of clean data, in every classifier."""

import copy

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectFromModel
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_linear_book as book
from sklearn_linear_book._validation.labels import encode_groups
from sklearn_linear_book.metrics import cost_scorer, mean_cost

MODELS = [
    book.NewtonLogit(),
    book.FisherLDA(),
    book.CrammerSingerSVM(),
    book.CrammerSingerSVM(solver="coordinate", tol=1e-10, random_state=0),
    book.CrammerSingerSVM(kernel="rbf", gamma=0.1),
    book.SoftmaxMarginClassifier(),
    book.OrdinalLogit(),
    book.ECOCClassifier(random_state=0),
    book.RescaledClassifier(),
]

rng = np.random.default_rng(0)
y = np.arange(60) % 3
X = np.round(rng.normal(size=(60, 4)) + 1.5 * np.eye(4)[y])
X[:2] = 0


@pytest.fixture(params=MODELS, ids=repr)
def model(request):
    return clone(request.param)


def scores(model, X, y, weight=None, at=None):
    return model.fit(X, y, weight).decision_function(X if at is None else at)


def with_long_indices(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def with_split_entries(X):
    X = sparse.csr_array(X)
    parts = (X.data.repeat(2) / 2, X.indices.repeat(2), 2 * X.indptr)
    return sparse.csr_matrix(parts, shape=X.shape)


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


CONTAINERS = [
    with_long_indices,
    with_split_entries,
    sparse.csc_matrix,
    sparse.coo_array,
    read_only,
    np.asfortranarray,
    np.int8,
    np.float32,
    np.ndarray.tolist,
    pl.DataFrame,
    lambda X: pd.DataFrame(X).astype("Int64"),
]


def test_containers(model):
    expected = scores(model, X, y)
    for container in CONTAINERS:
        assert_allclose(scores(model, container(X), y), expected, atol=1e-5)
    assert_allclose(scores(model, X > 0, y), scores(model, 1.0 * (X > 0), y))


@pytest.mark.parametrize("container", [np.array, with_split_entries])
def test_inputs_are_left_alone(model, container):
    inputs = (
        container(X + np.array([0, 0, 0, 1e6])),
        y.copy(),
        np.arange(60) % 4 + 0.0,
    )
    before = copy.deepcopy(inputs)
    scores(model, *inputs)
    for now, then in zip(inputs, before, strict=True):
        assert_array_equal(*(m.data if sparse.issparse(m) else m for m in (now, then)))


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_timestamp_column(model, container):
    far = container(X + np.array([0, 1.7e9, 0, 0]))
    assert_allclose(scores(model, far, y), scores(model, X, y), atol=1e-4)


@pytest.mark.parametrize(
    "model", [m for m in MODELS if "coord" not in repr(m)], ids=repr
)
def test_float32_with_a_large_column(model):
    large = np.float32(X * [1, 1e5, 1, 1])
    model = clone(model)
    assert_allclose(
        scores(model, large, y), scores(model, np.float64(large), y), atol=1e-6
    )


def test_row_order(model):
    order = rng.permutation(len(y))
    assert_allclose(
        scores(model, X[order], y[order], at=X), scores(model, X, y), atol=1e-5
    )


def test_label_types_come_back_as_given(model):
    two = y % 2
    expected = model.fit(X, two).predict(X)
    for labels in [
        np.array(["no", "yes"])[two],
        np.array(["no", "yes"], dtype=object)[two],
        two == 1,
        2 * two - 1,
        two.astype(object),
        two.astype(float),
        pd.Series(np.array(["no", "yes"])[two], dtype="category"),
        pd.Series(two, dtype="Int64"),
        pd.Series(two == 1, dtype="boolean"),
        pl.Series(np.array(["no", "yes"])[two]).cast(pl.Categorical),
    ]:
        values = labels.to_list() if hasattr(labels, "to_list") else labels.tolist()
        predicted = model.fit(X, labels).predict(X).tolist()
        assert predicted == [values[k] for k in expected]
        assert type(predicted[0]) is type(values[0])
        assert model.score(X, labels) == np.mean(expected == two)


@pytest.mark.parametrize("n_classes", [3, 4])
def test_class_without_weight_is_left_out(model, n_classes):
    labels = np.arange(60) % n_classes
    kept = labels != 1
    expected = clone(model).fit(X[kept], labels[kept])
    model.fit(X, labels, kept)
    assert model.classes_.tolist() == list(range(n_classes))
    assert 1 not in model.predict(X)
    # Scores and not predictions, since rounding decides between classes that tie.
    live = np.delete(model.decision_function(X), 1, axis=1)
    wanted = expected.decision_function(X)
    leads = wanted if n_classes == 3 else np.diff(wanted)
    assert_allclose(np.diff(live).squeeze(), leads, atol=1e-4)
    if hasattr(model, "predict_proba"):
        wanted = np.insert(expected.predict_proba(X), 1, 0, axis=1)
        assert_allclose(model.predict_proba(X), wanted, atol=1e-7)


@pytest.mark.parametrize(
    "labels, message",
    [
        (pd.Series([1, 0, None] * 20, dtype="Int64"), "missing label"),
        (pd.Series([True, False, None] * 20, dtype="boolean"), "missing label"),
        (pd.Series(["a", "b", None] * 20, dtype="string"), "missing label"),
        (pl.Series(["a", "b", None] * 20), "missing label"),
        (["a", "b", np.nan] * 20, "missing label"),
        (["a", 1] * 30, "mixes int, str"),
        (["a"] * 60, "1 class"),
        (np.arange(60), "an ID"),
        (np.arange(60) / 7, "continuous"),
        (y[:-1], "60 rows but y has 59"),
        (np.eye(3)[y], "1d array"),
    ],
)
def test_bad_labels(model, labels, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, labels)


@pytest.mark.parametrize(
    "weight, message",
    [
        (y - 1, "negative"),
        (0 * y, "non-zero"),
        (y == 0, "1 class"),
        (y * np.nan, "NaN"),
    ],
)
def test_bad_weights(model, weight, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y, weight)


@pytest.mark.parametrize("value, message", [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("weight_there", [0, 1])
def test_one_bad_value_in_many_rows(model, value, message, weight_there):
    tall, weight = np.tile(X, (300, 1)), np.ones(18_000)
    tall[12_345, 2], weight[12_345] = value, weight_there
    if isinstance(model, book.RescaledClassifier):
        weight[12_345] = 1  # its estimator, which judges X, sees no weightless row
    with pytest.raises(ValueError, match=message):
        model.fit(tall, np.tile(y, 300), weight)


def test_misspelt_class_weight():
    with pytest.raises(ValueError, match="class_weight has the label '1'"):
        book.NewtonLogit(class_weight={"1": 2}).fit(X, y)


def taking_no_factors(model):
    inner = "estimator__" * hasattr(model, "estimator")
    return clone(model).set_params(**{f"{inner}categorical_features": None})


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_text_column_is_named(model, frame):
    table = frame({"age": X[:, 0], "town": ["Oslo", "Lima"] * 30})
    with pytest.raises(ValueError, match=r"\['town'\].*OneHotEncoder"):
        taking_no_factors(model).fit(table, y)


REGRESSORS = [
    book.LeastSquares(),
    book.LogLinearRegression(),
    book.GeneralizedLinearModel(family="poisson"),
]
DAYS = pd.Series(pd.date_range("2024", periods=60))
POSTCODES = pd.Series([1010, 8001, 3003] * 20)
NO_NUMBERS = {
    "date": (DAYS, "times"),
    "with a zone": (DAYS.dt.tz_localize("UTC"), "times"),
    "duration": (DAYS - DAYS[0], "times"),
    "date objects": (DAYS.dt.date, "times"),
    "time of day": (DAYS.dt.time, "times"),
    "Arrow date": (DAYS.astype("date32[pyarrow]"), "times"),
    "category of integers": (POSTCODES.astype("category"), "categories"),
    "digits as text": (POSTCODES.astype(str), "OneHotEncoder|categorize"),
}
FRAMES = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "Arrow": pa.Table.from_pandas,
    "Dask": lambda frame: dd.from_pandas(frame, 2),
}


def test_postcodes_that_a_step_passes_through_are_not_read_as_numbers():
    frame = pd.DataFrame({"a": X[:, 0], "b": POSTCODES})
    front = make_column_transformer((StandardScaler(), ["a"]), remainder="passthrough")
    model = make_pipeline(front, book.NewtonLogit())
    with pytest.raises(ValueError, match=r"columns \[1\] of X are not numeric"):
        model.fit(frame.astype({"b": str}), y)
    model.set_output(transform="pandas").fit(frame.astype({"b": "category"}), y)
    assert "remainder__b_3003" in model[-1].coef_names_


@pytest.mark.parametrize("library", FRAMES)
@pytest.mark.parametrize("kind", NO_NUMBERS)
def test_times_and_categories_are_not_read_as_numbers(kind, library):
    (column, message), numbers = (
        NO_NUMBERS[kind],
        pd.DataFrame(X[:, :2], columns=["a", "b"]),
    )
    if (library, kind) == ("polars", "category of integers"):
        column = column.astype(str).astype("category")  # It has them only of text.
    if library == "Dask" and column.dtype == object:
        message = "not numeric"  # It turns objects into text.
    table, fitted = (
        FRAMES[library](numbers.assign(b=column)),
        book.LeastSquares().fit(numbers, y),
    )
    for call in (
        lambda: book.NewtonLogit(categorical_features=None).fit(table, y),
        lambda: np.asarray(fitted.predict(table)),
    ):
        with pytest.raises(ValueError, match=rf"\['b'\].*({message})"):
            call()


@pytest.mark.parametrize("kind", ["duration", "category of integers"])
@pytest.mark.parametrize(
    "model",
    [
        *MODELS,
        *REGRESSORS,
        book.PathSearchCV(book.NewtonLogit()),
        book.RescaledClassifier(strategy="smote"),
    ],
    ids=repr,
)
def test_every_estimator_names_a_column_that_is_no_number(model, kind):
    table = pd.DataFrame({"a": X[:, 0], "b": NO_NUMBERS[kind][0]})
    with pytest.raises(ValueError, match=r"columns \['b'\] of X hold"):
        (clone if kind == "duration" else taking_no_factors)(model).fit(table, y + 1)


@pytest.mark.parametrize("hold", [np.array, list, np.ndarray.tolist, da.from_array])
def test_an_array_of_times(hold):
    with pytest.raises(ValueError, match=r"columns \[0\] of X hold dates"):
        book.FisherLDA().fit(hold(DAYS.to_numpy("M8[s]")[:, None]), y)


@pytest.mark.parametrize(
    "hold", [np.array, list, pd.Series, pd.Index, pl.Series, pa.array]
)
@pytest.mark.parametrize("name", ["y", "sample_weight", "offset"])
def test_durations_beside_X(name, hold):
    given = {"y": y, name: hold((y + 1).astype("m8[ms]"))}
    fitted = book.GeneralizedLinearModel().fit(X, y)
    for call in (fitted.fit, fitted.score):
        with pytest.raises(
            ValueError, match=f"^{name} holds dates, times or durations"
        ):
            call(X, **given)
    with pytest.raises(ValueError, match="^y holds"):
        book.LeastSquares().fit(X, y).score(X, hold(y.astype("m8[ms]")))


def test_numbers_as_objects_stay_numbers_and_dates_may_be_labels():
    table = pd.DataFrame(X).astype({0: object, 1: "Float64", 2: "float64[pyarrow]"})
    model = book.NewtonLogit().fit(table, DAYS[y])
    assert_allclose(model.coef_, book.NewtonLogit().fit(X, y).coef_)


LEVELS = ["low", "mid", "high"]
COSTS = [[0, 1, 2], [5, 0, 1], [9, 5, 0]]
LABELLED_COSTS = pd.DataFrame(COSTS, LEVELS, LEVELS)
SHARES = {"low": 0.7, "mid": 0.2, "high": 0.1}
ORDERED = {
    "pandas": pd.Series(pd.Categorical.from_codes(y, LEVELS, ordered=True)),
    "polars": pl.Series(np.array(LEVELS)[y]).cast(pl.Enum(LEVELS)),
}


@pytest.mark.parametrize("library", ORDERED)
@pytest.mark.parametrize(
    "model, name, labelled",
    [
        (book.SoftmaxMarginClassifier(), "cost_matrix", LABELLED_COSTS),
        (book.CrammerSingerSVM(), "cost_matrix", LABELLED_COSTS),
        (book.RescaledClassifier(), "cost_matrix", LABELLED_COSTS),
        (book.RescaledClassifier(), "target_prior", pd.Series(SHARES)),
        (book.RescaledClassifier(), "train_prior", pd.Series(SHARES)),
        (
            book.RescaledClassifier(book.FisherLDA()),
            "estimator__priors",
            pd.Series(SHARES),
        ),
        (book.FisherLDA(), "priors", pd.Series(SHARES)),
        (
            book.ECOCClassifier(decoding="loss"),
            "code",
            pd.DataFrame([[-1, -1], [1, -1], [1, 1]], LEVELS),
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_an_ordered_y_needs_values_by_label(model, name, labelled, library):
    bare = clone(model).set_params(**{name: labelled.to_numpy()})
    with pytest.raises(ValueError, match="ordered .'low', 'mid', 'high'.*label"):
        bare.fit(X, ORDERED[library])
    by_label = clone(model).set_params(**{name: labelled})
    by_label.fit(X, ORDERED[library])
    expected = bare.fit(X, y).decision_function(X)  # The codes sort as the levels do.
    assert_allclose(by_label.decision_function(X)[:, [1, 2, 0]], expected, atol=1e-4)


def test_an_ordered_y_in_batches_on_dask_and_where_both_orders_agree():
    labels, model = ORDERED["pandas"], book.FisherLDA(priors=[0.7, 0.2, 0.1])
    with pytest.raises(ValueError, match="either order"):
        model.partial_fit(X, labels, classes=LEVELS)
    with pytest.raises(ValueError, match="either order"):
        model.fit(da.from_array(X), dd.from_pandas(labels, 2))
    model.fit(X, labels.cat.reorder_categories(sorted(LEVELS)))
    assert_allclose(model.priors_, [0.7, 0.2, 0.1])
    assert_allclose(book.FisherLDA(priors=[1 / 3] * 3).fit(X, labels).priors_, 1 / 3)


def test_an_ordered_y_with_a_frozen_model_or_a_metric():
    labels = ORDERED["pandas"]
    model = book.FisherLDA().fit(X, labels)
    frozen = book.RescaledClassifier(
        FrozenEstimator(model), train_prior=[0.7, 0.2, 0.1]
    )
    for call in (
        lambda: frozen.fit(X, labels),
        lambda: cost_scorer(COSTS)(model, X, labels),
        lambda: mean_cost(labels, labels, cost_matrix=COSTS),
    ):
        with pytest.raises(ValueError, match="either order"):
            call()
    assert mean_cost(labels, ["low"] * 60, cost_matrix=COSTS, labels=LEVELS) == 14 / 3


def test_polars_costs_follow_their_header():
    def read(costs, labels):
        return book.RescaledClassifier(cost_matrix=costs).fit(X, labels).cost_matrix_

    costs = pl.DataFrame(np.array(COSTS), LEVELS, orient="row")
    expected = LABELLED_COSTS.sort_index().sort_index(axis=1)
    assert_array_equal(read(costs, ORDERED["polars"]), expected)
    costs.columns = ["2", "1", "0"]
    assert_array_equal(read(costs, y), np.flip(COSTS))
    assert_array_equal(read(pl.DataFrame(np.array(COSTS), orient="row"), y), COSTS)
    with pytest.raises(ValueError, match="header has the label '2'"):
        read(costs, ORDERED["polars"])


@pytest.mark.parametrize("container", [np.array, da.from_array])
def test_one_weighted_row_for_each_class_is_no_id(container):
    rows, labels, model = (
        X[2:32] + np.arange(30)[:, None],
        np.arange(30),
        book.NewtonLogit(C=0.01),
    )
    expected = scores(clone(model), rows.repeat(3, axis=0), labels.repeat(3), at=rows)
    actual = scores(model, container(rows), labels, np.full(30, 3), at=rows)
    assert_allclose(actual, expected, atol=1e-3)


def test_a_long_tail_of_labels_may_be_of_float_type():
    labels = np.r_[np.arange(200) % 4, 4 + np.arange(30)]
    rows = np.random.default_rng(0).normal(size=(230, 2))
    assert_array_equal(*(scores(book.FisherLDA(), rows, labels * k) for k in (1, 1.0)))


@pytest.mark.parametrize(
    "lasso",
    [
        book.NewtonLogit(l1_ratio=1, C=0.2),
        book.SoftmaxMarginClassifier(l1_ratio=1, C=0.2),
        book.LeastSquares(l1_ratio=1, alpha=10),
        book.RescaledClassifier(book.NewtonLogit(l1_ratio=1, C=0.2)),
        book.PathSearchCV(book.LeastSquares(l1_ratio=1), {"alpha": [10]}),
        book.GeneralizedLinearModel(l1_ratio=1, alpha=10),
    ],
    ids=repr,
)
def test_select_from_model_keeps_what_a_lasso_uses(lasso):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(300, 8))
    target = 1 * (rows[:, :4] @ [6, 2, 1, 1] > rng.logistic(size=300))
    selector = SelectFromModel(lasso).fit(rows, target)
    size = np.abs(selector.estimator_.coef_).ravel()
    assert 0 == size.min() < size[size > 0].min() < size.mean()
    assert_array_equal(selector.get_support(), size > 0)


def arrow_categories(values, gap=None):
    mask = np.arange(len(values)) == gap
    return pa.chunked_array([pa.array(values, mask=mask).dictionary_encode()])


@pytest.mark.parametrize("name", ["y", "sample_weight", "offset"])
def test_a_gap_in_arrows_categories_is_not_read_as_a_number(name):
    model = book.GeneralizedLinearModel(family="poisson")
    given = {"y": y + 1, "sample_weight": y + 2, "offset": y % 2}
    found = clone(model).fit(X, **given | {name: arrow_categories(given[name])})
    assert_allclose(found.coef_, clone(model).fit(X, **given).coef_)
    with pytest.raises(ValueError, match=f"{name} contains NaN"):
        model.fit(X, **given | {name: arrow_categories(given[name], gap=3)})


@pytest.mark.filterwarnings("ignore:A column-vector y")
@pytest.mark.parametrize(
    "form", [lambda c: c, lambda c: c.chunk(0), lambda c: pa.table({"a": c})]
)
def test_a_gap_in_arrows_categories_is_no_label_and_no_cluster(form):
    labels = np.array(LEVELS)[y]
    model = book.NewtonLogit().fit(X, form(arrow_categories(labels)))
    assert_array_equal(model.coef_, book.NewtonLogit().fit(X, labels).coef_)
    with_gap = form(arrow_categories(labels, gap=3))
    with pytest.raises(ValueError, match=r"missing label .* in row 3"):
        model.fit(X, with_gap)
    with pytest.raises(ValueError, match="missing value, first in row 3"):
        encode_groups(with_gap)
