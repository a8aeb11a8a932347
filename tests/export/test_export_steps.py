"""The steps in front of an exported model, on data as people hold it."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import (
    CountVectorizer,
    TfidfTransformer,
    TfidfVectorizer,
)
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline, make_union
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

import sklearn_linear_book as book
from sklearn_linear_book.export import to_onnx
from tests.support.onnx_graphs import (
    CODES,
    LABELS,
    NEW,
    SHARES,
    X,
    assert_gaps_give_nan,
    assert_same,
    run,
)


@pytest.mark.parametrize("with_mean", [True, False])
@pytest.mark.parametrize("with_std", [True, False])
def test_standard_scaler(with_mean, with_std):
    scaler = StandardScaler(with_mean=with_mean, with_std=with_std)
    model = make_pipeline(scaler, book.NewtonLogit()).fit(X * [0, 1, 5, 9] + 3, LABELS)
    assert_same(model, to_onnx(model, X), NEW)


@pytest.mark.parametrize("dtype, tolerance", [(np.float64, 1e-8), (np.float32, 1e-4)])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("method", ["yeo-johnson", "box-cox"])
def test_power_transformer(method, standardize, dtype, tolerance):
    shift = [0, 0, 2, 0] if method == "yeo-johnson" else 0
    old, new = (
        (np.exp(rows * [1, 0.1, 1, 2]) * [1, 140, 1, 1] - shift).astype(dtype)
        for rows in (X, NEW)
    )
    step = PowerTransformer(method, standardize=standardize)
    model = make_pipeline(step, book.NewtonLogit()).fit(old, LABELS)
    step.lambdas_[0] = 0  # the logarithm, where the formula would divide by zero
    graph = to_onnx(model, old[:1])
    assert_same(model, graph, new, tolerance)
    new[0, 0], new[1, 2] = np.nan, 0 if method == "box-cox" else np.inf
    assert np.isnan(run(graph, new[:3])[1]).all(axis=1).tolist() == [True, True, False]


def test_a_power_that_float32_cannot_resolve_is_refused():
    pressure = 140 / np.sqrt(1 + X[:, :1] / 5)
    step = PowerTransformer().fit(pressure)
    (values,) = run(to_onnx(step, pressure[:1]), pressure)
    assert_allclose(values, step.transform(pressure), atol=1e-8)
    with pytest.raises(ValueError, match="float32 is too coarse.*PowerTransformer"):
        to_onnx(step, pressure[:1].astype(np.float32))


def applications(values):
    n = np.arange(len(values))
    return pd.DataFrame(
        {
            "amount (€)": np.exp(values[:, 0]),
            "time": 1.7e9 + 100 * values[:, 1],
            "children": (2 * np.abs(values[:, 2])).astype(int).clip(max=3),
            "income": np.where(n % 5, values[:, 3], np.nan).astype(np.float32),
            "label": np.array(["own", "rent", "None", "rare"])[n % 3 + (n == 2)],
            "job": pd.Series(np.where(values[:, 0] > 0, "a", "b")).where(n % 4 > 0),
            "phone": n % 2 == 0,
            "unused": "x",
        }
    )


@pytest.mark.parametrize("hold", [lambda frame: frame, pl.from_pandas])
@pytest.mark.parametrize(
    "encoder",
    [
        OneHotEncoder(),
        OneHotEncoder(drop="first"),
        OneHotEncoder(
            min_frequency=30, handle_unknown="infrequent_if_exist", drop="if_binary"
        ),
    ],
    ids=repr,
)
def test_a_frame_behind_a_column_transformer(encoder, hold):
    front = make_column_transformer(
        (FunctionTransformer(np.log), ["amount (€)"]),
        (
            make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()),
            ["income", "time"],
        ),
        (
            make_pipeline(
                PolynomialFeatures(include_bias=False),
                SelectKBest(k=1),
            ),
            ["children"],
        ),
        (encoder, ["label", "job", "phone", "children"]),
        (OrdinalEncoder(), ["label"]),
        ("passthrough", ["children"]),
    )
    model = GridSearchCV(
        make_pipeline(front, book.RescaledClassifier()), {}, cv=[(np.arange(200),) * 2]
    )
    frame, new = hold(applications(X)), hold(applications(NEW))
    graph = to_onnx(model.fit(frame, LABELS), frame[:2])
    assert [each.name for each in graph.graph.input] == list(frame.columns)
    assert_same(model, graph, new)


def test_imputed_text_and_unknown_categories():
    frame = applications(X)[["job"]]
    for policy in ("ignore", "error"):
        steps = (
            SimpleImputer(strategy="most_frequent"),
            OneHotEncoder(handle_unknown=policy),
        )
        model = make_pipeline(*steps, book.NewtonLogit()).fit(frame, LABELS)
        graph = to_onnx(model, frame[:1])
        assert_same(model, graph, frame)
        if policy == "ignore":
            assert_same(model, graph, frame.assign(job="new"))
    with pytest.raises(Exception, match="out of data bounds"):
        run(graph, frame.assign(job="new"))


@pytest.mark.parametrize(
    "encoder",
    [
        OrdinalEncoder(
            encoded_missing_value=5, handle_unknown="use_encoded_value", unknown_value=7
        ),
        TargetEncoder(cv=KFold(5, shuffle=True, random_state=0)),
        OneHotEncoder(handle_unknown="ignore"),
    ],
    ids=repr,
)
def test_categories_with_gaps_truth_values_and_large_ids(encoder):
    frame = pd.DataFrame(
        {
            "text": pd.Series(LABELS).mask(X[:, 0] > 1),
            "truth": X[:, 1] > 0,
            "id": 2**60 + 1 * (X[:, 2] > 0),
        }
    )
    model = make_pipeline(encoder, book.NewtonLogit()).fit(frame, CODES)
    new = frame.replace({"text": {"b": "unknown"}})
    *_, values = run(to_onnx(model, frame.dropna()), new.fillna(""))
    assert_allclose(values, model.predict_proba(new), 1e-9)


@pytest.mark.parametrize(
    "front",
    [
        KBinsDiscretizer(9),
        KBinsDiscretizer(9, encode="ordinal"),
        make_union(book.FisherLDA(), "passthrough"),
    ],
    ids=repr,
)
def test_bins_and_unions_of_timestamps(front):
    model = make_pipeline(front, book.FisherLDA(shrinkage=0.1))
    model.fit(1.7e9 + 100 * X, LABELS)
    assert_same(model, to_onnx(model, 1.7e9 + 100 * X), 1.7e9 + 100 * NEW, 1e-6)


def test_a_code_for_missing_in_float32():
    coded = np.float32(np.where(X > 1, -999.9, X))
    model = make_pipeline(SimpleImputer(missing_values=-999.9), book.NewtonLogit())
    model.fit(coded, LABELS)
    assert_same(model, to_onnx(model, np.float32(X)), coded, 1e-4)


def regression(*steps):
    return clone(make_pipeline(*steps, book.LeastSquares(alpha=1)))


@pytest.mark.parametrize(
    "step",
    [
        MinMaxScaler((-1, 2), clip=True),
        MaxAbsScaler(clip=True),
        RobustScaler(),
        *(Normalizer(norm) for norm in ("l1", "l2", "max")),
        PolynomialFeatures(3),
        PolynomialFeatures((2, 2), interaction_only=True, include_bias=False),
        Binarizer(threshold=0.3),
        KBinsDiscretizer(),
        SplineTransformer(),
        SelectKBest(f_regression, k=1),
    ],
    ids=lambda step: type(step).__name__,
)
def test_steps_on_rows_unlike_the_example(step):
    model = regression(step).fit(X, SHARES)
    graph = to_onnx(model, X[:1])
    assert_same(model, graph, np.vstack([NEW, 30 * NEW, np.zeros(4)]))
    assert_gaps_give_nan(graph)


@pytest.mark.parametrize("degree", [1, 2, 3])
@pytest.mark.parametrize("knots", ["uniform", "quantile"])
@pytest.mark.parametrize(
    "extrapolation", ["constant", "linear", "continue", "periodic"]
)
def test_splines(extrapolation, knots, degree):
    step = SplineTransformer(
        6, degree, knots=knots, extrapolation=extrapolation, include_bias=degree > 1
    )
    # The second column repeats its lowest knot, and the third one in the middle.
    known = np.c_[1.7e9 + 1e3 * X[:, 0], X[:, 1].clip(min=0), X[:, 2].round()]
    new = np.c_[1.7e9 + 3e3 * NEW[:, 0], 3 * NEW[:, 1:3]]
    rows = np.vstack([known, new])
    (basis,) = run(to_onnx(step.fit(known), known[:1]), rows)
    assert_allclose(basis, step.transform(rows), 1e-7, 1e-7)


def test_splines_at_gaps_and_beyond_their_knots():
    model = regression(SplineTransformer(handle_missing="zeros")).fit(X, SHARES)
    assert_same(model, to_onnx(model, X[:1]), np.where(NEW > 1, np.nan, NEW))
    steps = FunctionTransformer(np.exp), SplineTransformer(extrapolation="error")
    model = regression(*steps).fit(X, SHARES)
    graph = to_onnx(model, X[:1])
    assert_same(model, graph, X)
    assert np.isnan(run(graph, X + 10)[0]).all()


COUNTS = np.random.default_rng(1).poisson([2, 9, 20], (200, 3)) + 1
FRONTS = {
    "log": [FunctionTransformer(np.log)],
    "log10, scaled": [FunctionTransformer(np.log10), MinMaxScaler(), StandardScaler()],
    "scaled, exp": [RobustScaler(), FunctionTransformer(np.exp)],
    "log1p, filled": [
        SimpleImputer(missing_values=9, strategy="constant", fill_value=-2),
        FunctionTransformer(np.log1p),
        SimpleImputer(strategy="median"),
    ],
    "products": [StandardScaler(), PolynomialFeatures(3, include_bias=False)],
    "root": [MaxAbsScaler(), FunctionTransformer(np.sqrt)],
}


@pytest.mark.filterwarnings("ignore:Bins whose width", "ignore:invalid value")
@pytest.mark.parametrize("hold", [np.asarray, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16])
@pytest.mark.parametrize("front", FRONTS)
def test_values_on_the_edge_of_a_bin(front, dtype, hold):
    rows = COUNTS.astype(dtype)
    if hold is not np.asarray:
        rows = hold(dict(zip("abc", rows.T, strict=True)))
    model = regression(*FRONTS[front], KBinsDiscretizer(7)).fit(rows, SHARES)
    assert_same(model, to_onnx(model, rows[:1]), rows, 1e-6)


def test_doses_beside_the_edges_of_uniform_bins():
    doses = 3.0 ** (np.arange(200) % 9)[:, None]
    steps = FunctionTransformer(np.log), KBinsDiscretizer(8, strategy="uniform")
    model = regression(*steps).fit(doses, SHARES)
    assert_same(model, to_onnx(model, doses[:1]), doses)


@pytest.mark.parametrize(
    "steps, message",
    [
        ((SplineTransformer(), Binarizer()), "Binarizer behind SplineTransformer"),
        ((Normalizer(), KBinsDiscretizer()), "KBinsDiscretizer behind Normalizer"),
        ((FunctionTransformer(np.log), OneHotEncoder()), "categories behind log"),
        ((FunctionTransformer(np.log, kw_args={"dtype": "f4"}),), "without kw_args"),
    ],
)
def test_a_jump_behind_inexact_arithmetic_is_refused(steps, message):
    with pytest.raises(TypeError, match=message):
        to_onnx(regression(*steps).fit(COUNTS, SHARES), COUNTS[:1])


@pytest.mark.parametrize("function", [np.square, np.abs, np.sqrt, np.log1p])
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int8", "int16", "int32"])
def test_functions_of_small_integers(function, dtype):
    values = np.arange(200) * (1 if dtype.endswith("8") else 40_001)
    values = values.astype(dtype) if function in (np.square, np.abs) else values % 127
    frame = pd.DataFrame({"small": values.astype(dtype), "real": np.exp(X[:, 0])})
    step = FunctionTransformer(function).fit(frame)
    (result,) = run(to_onnx(step, frame[:1]), frame)
    assert_allclose(result, step.transform(frame).to_numpy(float), 1e-6)


@pytest.mark.parametrize("dtype", ["UInt8", "Float32"])
def test_nullable_columns(dtype):
    frame = pd.DataFrame(COUNTS, columns=list("abc"), dtype=dtype).mask(X[:, :3] > 1)
    steps = FunctionTransformer(np.square), StandardScaler(), SimpleImputer()
    model = regression(*steps, KBinsDiscretizer(3)).fit(frame, SHARES)
    assert_same(model, to_onnx(model, frame), frame, 1e-6)


def test_log1p_of_tiny_values():
    tiny = 1e-14 * np.exp(X)
    model = regression(FunctionTransformer(np.log1p), StandardScaler()).fit(
        tiny, SHARES
    )
    assert_same(model, to_onnx(model, tiny[:1]), tiny)


@pytest.mark.parametrize(
    "step",
    [
        OneHotEncoder(),
        OneHotEncoder(handle_unknown="ignore"),
        KBinsDiscretizer(2),
        Binarizer(threshold=0.2),
    ],
    ids=repr,
)
def test_fractions_in_float32_as_categories(step):
    rates = np.float32([0.1, 0.2, 0.7])[np.arange(200) % 3, None]
    model = regression(step).fit(rates, rates[:, 0] + SHARES)
    assert_same(model, to_onnx(model, rates), rates, 1e-6)


def test_float32_that_cannot_hold_the_categories_or_bins_is_refused():
    rates = np.array([0.1, 0.2, 0.5])[np.arange(200) % 3, None]
    model = regression(OneHotEncoder(handle_unknown="ignore")).fit(rates, SHARES)
    with pytest.raises(ValueError, match=r"cannot hold the categories \[0.1, 0.2\]"):
        to_onnx(model, np.float32([[0.5]]))
    late = 1.7e9 + 1e3 * X
    model = regression(KBinsDiscretizer()).fit(late, SHARES)
    with pytest.raises(ValueError, match="too coarse for the bins"):
        to_onnx(model, np.float32(late[:1]))


DAYS = pd.Series(pd.to_datetime("2021-03-01") + pd.to_timedelta(CODES, "D"))


@pytest.mark.parametrize(
    "days",
    [
        DAYS,
        DAYS.dt.date,
        DAYS.dt.tz_localize("UTC"),
        DAYS.astype("category"),
    ],
    ids=lambda days: str(days.dtype),
)
def test_dates_are_refused_unless_no_step_reads_them(days):
    frame = pd.DataFrame({"day": days, "x": X[:, 0]})
    front = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["day"]))
    with pytest.raises(TypeError, match="ONNX has no type"):
        to_onnx(regression(front).fit(frame, SHARES), frame[:1])
    model = regression(make_column_transformer(("passthrough", ["x"]))).fit(
        frame, SHARES
    )
    assert_same(model, to_onnx(model, frame[:1]), frame.assign(day="any"))


@pytest.mark.parametrize(
    "imputer",
    [
        SimpleImputer(strategy="constant", fill_value="absent"),
        SimpleImputer(strategy="constant", fill_value=""),
        SimpleImputer(strategy="most_frequent", add_indicator=True),
    ],
    ids=repr,
)
def test_one_imputer_for_text_and_numbers(imputer):
    frame = pd.DataFrame(
        {
            "text": pd.Series(LABELS).mask(X[:, 0] > 1),
            "id": 2**60 + CODES,
            "truth": pd.Series(X[:, 1] > 0, dtype=object),
            "half": X[:, 2].round() / 2,
        }
    )
    model = regression(imputer, OneHotEncoder(handle_unknown="ignore")).fit(
        frame, X[:, 3]
    )
    graph = to_onnx(model, frame[:1])
    assert_same(model, graph, frame)
    assert_same(model, graph, frame.assign(half=np.nan))


def test_a_word_as_the_marker_of_gaps():
    frame = pd.DataFrame(
        {"text": np.array(["a", "?", "", "b"])[CODES], "number": CODES}
    )
    imputer = SimpleImputer(missing_values="?", strategy="most_frequent")
    model = regression(imputer, OneHotEncoder()).fit(frame, X[:, 3])
    assert_same(model, to_onnx(model, frame[:1]), frame)


@pytest.mark.parametrize("marker", [np.nan, None])
@pytest.mark.parametrize("fitted_rows", [2, 200])
def test_missing_text_in_polars(marker, fitted_rows):
    frame = pl.DataFrame({"c": ["a", "b", None, "b"] * 50})
    imputer = SimpleImputer(missing_values=marker, strategy="most_frequent")
    model = regression(imputer, OneHotEncoder(handle_unknown="ignore"))
    model.fit(frame[:fitted_rows], X[:fitted_rows, 0])
    assert_same(model, to_onnx(model, frame[:2]), frame)


@pytest.mark.parametrize("has_imputer", [True, False])
@pytest.mark.parametrize(
    "odd, message",
    [
        ("", "category '' from a gap"),
        ("nan", "'nan' from a gap"),
        (None, "None from NaN"),
    ],
)
def test_two_kinds_of_missing_text_are_refused(odd, message, has_imputer):
    frame = pd.DataFrame({"c": ["a", "a", odd, np.nan] * 50}, dtype=object)
    imputer = SimpleImputer(strategy="most_frequent") if has_imputer else "passthrough"
    model = regression(imputer, OneHotEncoder()).fit(frame, SHARES)
    with pytest.raises(ValueError, match=message):
        to_onnx(model, frame[:1])


def test_the_empty_text_as_a_category():
    frame = pd.DataFrame({"c": ["a", "b", "", "nan"] * 50})
    model = regression(OneHotEncoder()).fit(frame, SHARES)
    assert_same(model, to_onnx(model, frame[:1]), frame)


def test_an_example_whose_gap_hides_the_type_of_its_column():
    frame = pd.DataFrame({"c": ["a", "b", np.nan, "b"] * 50}, dtype=object)
    steps = SimpleImputer(strategy="most_frequent"), OneHotEncoder()
    model = regression(*steps).fit(frame, SHARES)
    with pytest.raises(ValueError, match="holds numbers or only gaps"):
        to_onnx(model, pd.DataFrame({"c": [np.nan]}))


TEXTS = [
    "Très bon café, and the best crème",
    "Очень ХОРОШО; a good_day of the year 2020",
    "bad x day: bad, BAD night",
    "İyi değil, KEDİ ve Straße",
    "東京 の 天気 is the best",
]
NEW_TEXTS = ["", "a", "TRÈS BON—the CAFÉ", "хоРошо bad the night", "kedi bad’day best²"]


@pytest.mark.parametrize(
    "steps",
    [
        [CountVectorizer()],
        [CountVectorizer(lowercase=False, binary=True, ngram_range=(2, 3))],
        [CountVectorizer(vocabulary=["bad", "kedi", "night"])],
        [CountVectorizer(token_pattern=r"(?u)\b\w+\b", ngram_range=(1, 2))],
        [CountVectorizer(token_pattern=r"\w\w{3,}", lowercase=False)],
        [CountVectorizer(token_pattern=r"\b\w{3,}\b")],
        [CountVectorizer(), TfidfTransformer(sublinear_tf=True)],
        [TfidfVectorizer(stop_words="english", ngram_range=(1, 2))],
        [TfidfVectorizer(sublinear_tf=True, norm="l1", max_features=9)],
    ],
    ids=repr,
)
def test_words_in_any_script(steps):
    front = clone(make_pipeline(*steps)).fit(TEXTS)
    graph = to_onnx(front, TEXTS[:1])
    for texts in (TEXTS + NEW_TEXTS, [""]):
        (values,) = run(graph, [[text] for text in texts])
        assert_allclose(values, front.transform(texts).toarray(), 1e-12)


@pytest.mark.parametrize(
    "step, message",
    [
        (CountVectorizer(analyzer="char"), "default analyzer"),
        (
            TfidfVectorizer(token_pattern=r"\S+", lowercase=False),
            "token_pattern of whole words",
        ),
        (TfidfVectorizer(), "Greek with lowercase=True"),
    ],
)
def test_other_ways_to_split_text_are_refused(step, message):
    with pytest.raises(TypeError, match=message):
        to_onnx(step.fit(["good day", "καλός καιρός"]), ["good day"])


@pytest.mark.filterwarnings("ignore:Bins whose width", "ignore:Feature . is constant")
def test_real_tables_from_one_example_row(real):
    fits = [fit for fit in real.table_fits() if fit["family"] == "gaussian"]
    for fit in fits[::6]:
        frame, y = real.table(fit["table"], fit["target"])
        numbers = list(frame.select_dtypes("number"))
        logarithm = FunctionTransformer(np.abs), FunctionTransformer(np.log1p)
        front = make_column_transformer(
            (make_pipeline(*logarithm, KBinsDiscretizer()), numbers),
            (SplineTransformer(knots="quantile"), numbers),
            remainder=OneHotEncoder(max_categories=20),
        )
        model = regression(front).fit(frame, (y - y.mean()) / y.std())
        assert_same(model, to_onnx(model, frame[:1]), frame, 1e-7)
