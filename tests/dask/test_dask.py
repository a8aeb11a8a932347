import os
import signal
import time

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
import sparse as pydata_sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import sklearn_linear_book as book
from sklearn_linear_book.metrics import cost_scorer
from tests.support.callbacks import Watcher
from tests.support.dask_data import COUNTS, LABELS, WEIGHT, X, untidy

pytestmark = pytest.mark.xdist_group("dask")

MODELS = [
    (book.NewtonLogit(class_weight="balanced"), LABELS),
    (book.NewtonLogit(solver="cg", tol=1e-4), LABELS == "a"),
    (book.NewtonLogit(C=np.inf), LABELS == "a"),
    (book.SoftmaxMarginClassifier(), LABELS),
    (book.FisherLDA(shrinkage="auto"), LABELS),
    (book.RescaledClassifier(cost_matrix=1 + np.tri(3) - 2 * np.eye(3)), LABELS),
    (book.LeastSquares(), np.column_stack([COUNTS, X[:, 1] ** 2])),
    (book.LogLinearRegression(estimate="mean"), COUNTS),
    (book.GeneralizedLinearModel(family="poisson"), COUNTS),
    (book.GeneralizedLinearModel(family="negative_binomial", offset_column=1), COUNTS),
    *(
        (book.RescaledClassifier(strategy=name, n_estimators=2, random_state=0), LABELS)
        for name in ("reweight", "undersample", "easy_ensemble")
    ),
    (
        book.ECOCClassifier(
            code="ovo", decoding="loss", class_weight="balanced", random_state=0
        ),
        LABELS,
    ),
    (book.NewtonLogit(alpha=20, l1_ratio=1, bounds=(None, 0.5)), LABELS),
    (book.LeastSquares(alpha=50, l1_ratio=1), COUNTS),
]


def answers(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def no_computing(*args, **kwargs):
    raise AssertionError("something was computed")


@pytest.mark.slow
@pytest.mark.parametrize("model, y", MODELS, ids=lambda m: type(m).__name__)
def test_untidy_chunks_give_the_answer_in_memory(model, y, on_cluster):
    expected = clone(model).fit(X, y, WEIGHT)
    lazy_X, lazy_y = untidy(X, (7, 0, 193, 400)), untidy(y, (300, 0, 300))
    model = clone(model).fit(lazy_X, lazy_y, WEIGHT)
    with dask.config.set(scheduler=no_computing):
        lazy = answers(model, lazy_X)
    assert_allclose(lazy.compute(), answers(expected, X), atol=1e-6)
    assert_allclose(model.score(lazy_X, lazy_y, WEIGHT), expected.score(X, y, WEIGHT))


@pytest.mark.slow
def test_frames_with_offset_and_summary(on_cluster):
    frame = pd.DataFrame(X, columns=list("abcd")).assign(y=COUNTS, t=np.log1p(WEIGHT))
    results = []
    for table in (frame, dd.from_pandas(frame, npartitions=3)):
        table = table[table["a"] > -1]
        data, offset = (table[list("abcd")], table["y"]), table["t"]
        model = book.GeneralizedLinearModel(family="poisson").fit(*data, offset=offset)
        result = book.summary(model, *data, offset=offset, cov="robust")
        assert result.terms == ["intercept", *"abcd"]
        predicted = np.asarray(model.predict(data[0], offset))
        results.append([*result.stderr, *predicted, model.score(*data, offset=offset)])
    assert_allclose(*results, rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("weights", ["frequency", "precision", "sampling"])
@pytest.mark.parametrize("cov", ["model", "HC3", "cluster"])
def test_covariances(cov, weights, on_cluster):
    model, names = (
        book.NewtonLogit(C=np.inf).fit(X, LABELS, WEIGHT),
        np.arange(600) % 37,
    )
    tables = []
    for data, groups in [
        (X, names),
        (untidy(X, (7, 0, 193, 400)), untidy(names.astype(str), (300, 300))),
    ]:
        options = {"cov": cov, "weights": weights, "sample_weight": WEIGHT}
        options |= {"groups": groups} if cov == "cluster" else {}
        tables.append(book.summary(model, data, LABELS, **options))
    assert_allclose(tables[0].covariance, tables[1].covariance, rtol=1e-6)
    assert tables[0].notes == tables[1].notes


@pytest.mark.slow
def test_anova_of_a_frame_with_an_offset_column(on_cluster):
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = book.GeneralizedLinearModel(family="poisson", offset_column="b")
    statistics = [
        book.inference.anova(model.fit(data, COUNTS), data, COUNTS).statistic
        for data in (frame, dd.from_pandas(frame, npartitions=2))
    ]
    assert_allclose(*statistics, rtol=1e-6)


def test_sparse_chunks_column_chunks_and_separation():
    lda = book.FisherLDA().fit(X, LABELS)
    for lazy in (
        da.from_array(X, (250, 3)),
        da.from_array(X, 250).map_blocks(sparse.csr_array),
    ):
        projected = book.FisherLDA().fit(lazy, LABELS).transform(lazy)
        assert_allclose(projected.compute(), lda.transform(X), atol=1e-6)
    leak = da.from_array(np.column_stack([X, np.arange(600) < 5]), 250)
    with pytest.warns(book.SeparationWarning, match="x4"):
        book.NewtonLogit(C=np.inf).fit(leak, LABELS == "a")


def test_what_cannot_run_distributed_says_so():
    lazy_X, lazy_y = da.from_array(X, 300), da.from_array(LABELS, 300)
    calls = [
        lambda: book.CrammerSingerSVM(kernel="rbf").fit(lazy_X, lazy_y),
        lambda: book.CrammerSingerSVM(solver="cvxpy").fit(lazy_X, lazy_y),
        lambda: book.ECOCClassifier(cv=3).fit(lazy_X, lazy_y),
        lambda: book.PathSearchCV(book.NewtonLogit(), cv="loo").fit(lazy_X, lazy_y),
        lambda: book.ECOCClassifier(LogisticRegression()).fit(lazy_X, lazy_y),
        lambda: book.RescaledClassifier(strategy="smote").fit(lazy_X, lazy_y),
        lambda: book.RescaledClassifier(LogisticRegression()).fit(lazy_X, lazy_y),
        lambda: book.RescaledClassifier().fit(X, LABELS).estimate_prior(lazy_X),
        lambda: book.NewtonLogit().fit(X, lazy_y),
        lambda: (
            book.FisherLDA()
            .set_output(transform="pandas")
            .fit(X, LABELS)
            .transform(lazy_X)
        ),
    ]
    for call in calls:
        with (
            dask.config.set(scheduler=no_computing),
            pytest.raises(TypeError, match="Dask"),
        ):
            call()


def test_bad_values_and_lengths():
    bad = X.copy()
    bad[333, 1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        book.NewtonLogit().fit(da.from_array(bad, 100), LABELS)
    with pytest.raises(ValueError, match="600 rows but y has 599"):
        book.NewtonLogit().fit(da.from_array(X, 100), LABELS[1:])


def test_inputs_that_work_or_fail_in_memory_do_the_same():
    lazy = da.from_array(X, 100)
    fits = [book.NewtonLogit().fit(data, list(LABELS), 2.0) for data in (X, lazy)]
    assert_allclose(fits[0].coef_, fits[1].coef_, atol=1e-6)
    with pytest.raises(ValueError, match="missing label.*row 450"):
        book.NewtonLogit().fit(lazy, [*LABELS[:450], np.nan, *LABELS[451:]])
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        book.NewtonLogit().fit(lazy[:, lazy.std(axis=0) > 0], LABELS)
    for column in (LABELS, pd.date_range("2020", periods=600)):
        frame = dd.from_pandas(pd.DataFrame({"a": X[:, 0], "odd": column}), 3)
        with pytest.raises(ValueError, match=r"columns.\['odd'\]"):
            book.NewtonLogit().fit(frame, LABELS)


@pytest.mark.slow
def test_rows_in_no_fixed_order_are_refused_and_the_fixes_work():
    table = pd.DataFrame({"a": X[:, 0], "y": COUNTS, "key": np.arange(600) % 7})
    frame, slope = dd.from_pandas(table, 4), np.polyfit(X[:, 0], COUNTS, 1)[0]
    keys = dd.from_pandas(pd.DataFrame({"key": range(7)}), 4)

    def fit(frame):
        return book.LeastSquares().fit(frame[["a"]], frame["y"])

    for shuffled in (
        frame.merge(keys),
        frame.shuffle("key"),
        frame.set_index("key"),
        frame.sort_values("key"),
        frame.sort_values("a").shuffle("key"),
    ):
        with pytest.raises(ValueError, match="order of rows changes"):
            fit(shuffled)
        with pytest.raises(ValueError, match="order of rows changes"):
            book.LeastSquares().fit(shuffled[["a"]].values, shuffled["y"].values)
        assert_allclose(fit(shuffled.persist()).coef_, slope)
    assert_allclose(fit(frame.merge(keys, shuffle_method="tasks")).coef_, slope)
    assert_allclose(fit(frame.assign(id=frame["a"]).set_index("id")).coef_, slope)
    assert_allclose(fit(frame.sort_values(["key", "a"]).dropna()).coef_, slope)
    with pytest.raises(ValueError, match="changes each time"):
        fit(frame.map_partitions(lambda part: part.sample(frac=1), meta=table))


TABLE = pd.DataFrame({"a": X[:, 0], "y": COUNTS})
MIXED = TABLE.sample(frac=1, random_state=0)
MIXED_Y = MIXED["y"].to_numpy()


def on_dask(table, **options):
    return dd.from_pandas(table, 3, **options)


def as_array(frame):
    return frame.to_dask_array(lengths=True)


PAIRED_WRONGLY = {
    "NumPy y": lambda: (on_dask(MIXED[["a"]]), MIXED_Y),
    "pandas y": lambda: (on_dask(MIXED)[["a"]] * 1, MIXED["y"]),
    "renumbered y": lambda: (on_dask(MIXED[["a"]]), pd.Series(MIXED_Y)),
    "renumbered Dask y": lambda: (on_dask(MIXED[["a"]]), on_dask(pd.Series(MIXED_Y))),
    "Dask array y": lambda: (on_dask(MIXED[["a"]]), da.from_array(MIXED_Y)),
    "only X sorted": lambda: (on_dask(MIXED[["a"]]), on_dask(MIXED["y"], sort=False)),
    "only y sorted": lambda: (da.from_array(MIXED[["a"]].values), on_dask(MIXED["y"])),
    "persisted": lambda: (on_dask(MIXED[["a"]]).persist(), MIXED_Y),
    "array, NumPy y": lambda: (as_array(on_dask(MIXED[["a"]])), MIXED_Y),
    "array, pandas y": lambda: (as_array(on_dask(MIXED[["a"]])), MIXED["y"]),
    "persisted array": lambda: (as_array(on_dask(MIXED[["a"]])).persist(), MIXED["y"]),
    "sorted by a column": lambda: (on_dask(TABLE).sort_values("a")[["a"]], COUNTS),
    "sorted and persisted": lambda: (
        on_dask(TABLE).sort_values("y").persist()[["a"]],
        TABLE["y"],
    ),
    "only y sorted and persisted": lambda: (
        on_dask(TABLE)[["a"]],
        on_dask(TABLE).sort_values("y").persist()["y"],
    ),
    "shuffled by sample": lambda: (
        on_dask(TABLE)[["a"]].sample(frac=1, random_state=0),
        on_dask(TABLE)["y"],
    ),
    "y from before the sort": lambda: (
        on_dask(TABLE).sort_values("a")[["a"]],
        on_dask(TABLE)["y"],
    ),
}
PAIRED_RIGHTLY = {
    "one frame": lambda: (on_dask(MIXED)[["a"]], on_dask(MIXED)["y"]),
    "both sorted": lambda: (on_dask(MIXED[["a"]]), on_dask(MIXED["y"])),
    "two arrays": lambda: (
        as_array(on_dask(MIXED)[["a"]]),
        as_array(on_dask(MIXED)["y"]),
    ),
    "frame and array": lambda: (on_dask(MIXED)[["a"]], on_dask(MIXED)["y"].values),
    "y sorted to match": lambda: (on_dask(MIXED[["a"]]), MIXED["y"].sort_index()),
    "sort=False": lambda: (on_dask(MIXED[["a"]], sort=False), MIXED_Y),
    "array, sort=False": lambda: (
        as_array(on_dask(MIXED[["a"]], sort=False)),
        MIXED["y"],
    ),
    "renumbered": lambda: (
        as_array(on_dask(MIXED[["a"]].reset_index(drop=True))),
        MIXED_Y,
    ),
    "in order already": lambda: (
        on_dask(TABLE.set_axis(TABLE.index.to_numpy() ** 2)[["a"]]),
        COUNTS,
    ),
    "persisted": lambda: (on_dask(TABLE[["a"]]).persist(), COUNTS),
    "renumbered and persisted": lambda: (
        on_dask(MIXED[["a"]].reset_index(drop=True)).persist(),
        MIXED["y"],
    ),
    "one sample": lambda: (
        on_dask(TABLE).sample(frac=1, random_state=0)[["a"]],
        on_dask(TABLE).sample(frac=1, random_state=0)["y"],
    ),
}


@pytest.mark.parametrize("case", PAIRED_WRONGLY)
def test_rows_that_moved_on_one_side_are_refused(case):
    data, model = PAIRED_WRONGLY[case](), book.LeastSquares()
    with pytest.raises(ValueError, match="X and y may be in different orders"):
        model.fit(*data)
    with pytest.raises(ValueError, match="different orders"):
        model.fit(data[0].compute(), COUNTS).score(*data)


@pytest.mark.parametrize("case", PAIRED_RIGHTLY)
def test_rows_that_moved_together_or_not_at_all_are_paired(case):
    model = book.LeastSquares().fit(*PAIRED_RIGHTLY[case]())
    assert_allclose(model.coef_, np.polyfit(X[:, 0], COUNTS, 1)[0])


@pytest.mark.slow
@pytest.mark.parametrize("case", ["one frame", "two arrays"])
def test_a_search_checks_the_order_before_it_gathers_y(case):
    search = book.PathSearchCV(book.LeastSquares(), {"alpha": [0, 1e9]}, cv=2)
    data = PAIRED_RIGHTLY[case]()
    slope = np.polyfit(X[:, 0], COUNTS, 1)[0]
    assert_allclose(search.fit(*data).best_estimator_.coef_, slope)
    with pytest.raises(ValueError, match="X and sample_weight"):
        search.fit(*data, sample_weight=MIXED_Y)


def test_a_sort_with_ties_is_refused():
    frame = on_dask(TABLE).sort_values("y")
    with pytest.raises(ValueError, match="may have ties.*persist"):
        book.LeastSquares().fit(frame[["a"]], frame["y"])


def test_weights_and_offsets_must_keep_their_rows_too():
    frame, model = on_dask(MIXED), book.GeneralizedLinearModel()
    with pytest.raises(ValueError, match="X and sample_weight"):
        model.fit(frame[["a"]], frame["y"], MIXED_Y)
    with pytest.raises(ValueError, match="X and offset"):
        model.fit(frame[["a"]], frame["y"], 2.0).predict(frame[["a"]], MIXED_Y)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["tasks", "p2p"])
def test_a_merge_on_parquet_that_splits_x_and_y_differently(
    method, tmp_path, on_cluster
):
    table = pd.DataFrame(X, columns=list("abcd")).assign(y=COUNTS, key=range(600))
    dd.from_pandas(table, 16).to_parquet(tmp_path, write_index=False)
    keys = dd.from_pandas(table[["key"]], 4)
    merged = dd.read_parquet(tmp_path).merge(keys, shuffle_method=method)
    with pytest.raises(ValueError, match="order of rows changes"):
        book.LeastSquares().fit(merged[list("abcd")], merged["y"])
    merged = on_cluster.persist(merged)
    model = book.LeastSquares().fit(merged[list("abcd")], merged["y"])
    assert_allclose(model.coef_, book.LeastSquares().fit(X, COUNTS).coef_)


def test_score_on_text():
    words, y = pd.Series(["good one", "bad one"] * 20), np.arange(40) % 2
    inner = make_pipeline(CountVectorizer(), book.NewtonLogit())
    model = book.RescaledClassifier(inner).fit(words, y)
    assert model.score(dd.from_pandas(words, 2), y) == 1
    assert model.score(da.from_array(words.to_numpy(object), 20), y) == 1


@pytest.mark.slow
def test_a_cluster_shuffles_in_a_fixed_order(on_cluster):
    table = pd.DataFrame({"a": X[:, 0], "y": COUNTS, "key": np.arange(600) % 7})
    frame = dd.from_pandas(table, 4).shuffle("key", shuffle_method="p2p")
    model = book.LeastSquares().fit(frame[["a"]], frame["y"])
    assert_allclose(model.coef_, np.polyfit(X[:, 0], COUNTS, 1)[0])


@pytest.mark.slow
def test_columns_and_searches_spread_through_joblib(on_cluster):
    ecoc = book.ECOCClassifier(
        LogisticRegression(), decoding="loss", n_jobs=2, random_state=0
    )
    search = GridSearchCV(book.NewtonLogit(), {"C": [0.01, 1]}, n_jobs=2)
    for model in (ecoc, search):
        expected = clone(model).set_params(n_jobs=1).fit(X[:, :3], LABELS)
        with joblib.parallel_config("dask", client=on_cluster):
            model.fit(X[:, :3], LABELS)
        assert_array_equal(
            model.predict_proba(X[:, :3]), expected.predict_proba(X[:, :3])
        )


@pytest.mark.slow
def test_fit_survives_the_death_of_a_worker(on_cluster):
    generator = da.random.default_rng(0)
    lazy_X = generator.normal(size=(80_000, 20), chunks=(10_000, 20))
    lazy_y = lazy_X[:, :3].sum(axis=1) > generator.logistic(size=80_000, chunks=10_000)
    expected = book.NewtonLogit().fit(*dask.compute(lazy_X, lazy_y))
    victim = min(on_cluster.run(os.getpid).values())

    def kill(seen):
        if seen == 1:
            os.kill(victim, signal.SIGKILL)
            time.sleep(0.2)

    model = book.NewtonLogit().set_callbacks(Watcher(kill)).fit(lazy_X, lazy_y)
    assert model.solver_ == "quasi-newton"
    assert victim not in on_cluster.run(os.getpid).values()
    assert_allclose(model.coef_, expected.coef_, atol=1e-6)


@pytest.mark.parametrize("model, y", MODELS, ids=lambda m: type(m).__name__)
def test_unaligned_arrays_as_workers_receive_them(model, y):
    received = np.frombuffer(b"x" + X.tobytes(), offset=1).reshape(X.shape)
    assert not received.flags.aligned
    fits = [answers(clone(model).fit(data, y), X) for data in (X, received)]
    assert_allclose(*fits, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model, y", MODELS[:1] + MODELS[4:], ids=lambda m: type(m).__name__
)
def test_chunks_of_the_package_sparse(model, y):
    chunked = da.from_array(X, chunks=(250, 3)).map_blocks(pydata_sparse.COO)
    fitted, expected = clone(model).fit(chunked, y), clone(model).fit(X, y)
    method = "predict_proba" if hasattr(model, "predict_proba") else "predict"
    result = getattr(fitted, method)(chunked).compute()
    assert_allclose(result, getattr(expected, method)(X), atol=1e-5)


def test_cost_scorer():
    model, scorer = book.FisherLDA().fit(X, LABELS), cost_scorer(np.tri(3, k=-1) * 5)
    chunks = (7, 0, 293, 300)
    rows, y, weight = (untidy(values, chunks) for values in (X, LABELS, WEIGHT))
    assert_allclose(scorer(model, rows, y), scorer(model, X, LABELS))
    assert_allclose(
        scorer(model, rows, y, sample_weight=weight),
        scorer(model, X, LABELS, sample_weight=WEIGHT),
    )


def test_exposure_of_zero():
    offset, y = np.where(WEIGHT == 0, -np.inf, 0.0), COUNTS * (WEIGHT > 0)
    model = book.GeneralizedLinearModel(family="poisson")
    expected = clone(model).fit(X[WEIGHT > 0], y[WEIGHT > 0]).coef_
    chunked = da.from_array(X, chunks=((7, 593), 4))
    assert_allclose(model.fit(chunked, y, offset=offset).coef_, expected, atol=1e-8)


def test_a_lasso_path_on_many_columns_equals_that_in_memory():
    wide = np.random.default_rng(0).normal(size=(300, 500))
    y, lasso = wide[:, 0] + wide[:, 1] > 0, book.NewtonLogit(l1_ratio=1)
    lazy = da.from_array(wide, chunks=(110, 500))
    expected, path = (
        book.regularization_path(lasso, X, y, alphas=3) for X in (wide, lazy)
    )
    assert_allclose(path.coefs, expected.coefs, atol=1e-4)
    with pytest.raises(ValueError, match="in memory only"):
        lasso.set_params(solver="cg").fit(lazy, y)
