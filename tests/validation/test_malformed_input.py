"""Whatever state its arrays are in, an input gives the right result or a ValueError."""

import pickle
from functools import partial

import dask
import dask.array as da
import numpy as np
import pytest
import sparse as pydata
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.naive_bayes import BernoulliNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

import sklearn_linear_book as book
from sklearn_linear_book import inference, plot
from sklearn_linear_book._estimator import prediction
from sklearn_linear_book._validation.sparse_format import well_formed
from sklearn_linear_book.export import to_onnx

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 6)) * (rng.random((60, 6)) < 0.6)
LABELS = (X[:, :3] + rng.gumbel(size=(60, 3))).argmax(axis=1)
TWO = LABELS % 2
WEIGHT = 1.0 + np.arange(60) % 3


def stored_as(form, values=X):
    if form == "bsr":
        return sparse.bsr_array(values, blocksize=(2, 2))
    return sparse.csr_array(values).asformat(form)


def with_part(form, part, change):
    matrix = stored_as(form)
    setattr(matrix, part, change(getattr(matrix, part)))
    return matrix


def put(position, value, dtype=None):
    def change(values):
        values = values.astype(dtype or values.dtype)
        values[position] = value
        return values

    return change


def coo_with_columns(change):
    return with_part("coo", "coords", lambda coords: (coords[0], change(coords[1])))


def lil_with_index(index):
    matrix = stored_as("lil")
    matrix.rows[0][-1] = index
    return matrix


def pydata_with_index(form, index):
    matrix = pydata.COO(np.array(X.nonzero()), X[X != 0], X.shape, sorted=True)
    if form == "coo":
        matrix.coords[1, 3] = index
        return matrix
    matrix = pydata.GCXS.from_scipy_sparse(stored_as("csr"))
    matrix.indices[3] = index
    return matrix


COMPRESSED_FAULTS = {
    "index past the end": ("indices", put(3, 60)),
    "negative index": ("indices", put(3, -1)),
    "index that is 1 in 32 bits": ("indices", put(3, 2**40 + 1, np.int64)),
    "fractional index": ("indices", put(3, 0.5, float)),
    "few indices": ("indices", lambda values: values[:-1]),
    "few values": ("data", lambda values: values[:-1]),
    "values with another axis": ("data", lambda values: values[:, None]),
    "indptr that falls": ("indptr", put(1, 10**9)),
    "indptr that starts late": ("indptr", put(0, 1)),
    "indptr that ends late": ("indptr", put(-1, 10**9)),
    "indptr that ends in zero": ("indptr", put(-1, 0)),
    "indptr that ends below zero": ("indptr", put(-1, -1)),
    "long indptr": ("indptr", lambda values: np.append(values, values[-1])),
    "short indptr": ("indptr", lambda values: values[:-1]),
}
MALFORMED = {
    f"{form}, {fault}": partial(with_part, form, *how)
    for form in ("csr", "csc", "bsr")
    for fault, how in COMPRESSED_FAULTS.items()
} | {
    "bsr, odd blocks": partial(with_part, "bsr", "data", lambda v: v.repeat(2, 2)),
    "coo, index past the end": partial(coo_with_columns, put(3, 6)),
    "coo, negative index": partial(coo_with_columns, put(3, -1)),
    "coo, huge index": partial(coo_with_columns, put(3, 2**40 + 1, np.int64)),
    "coo, few indices": partial(coo_with_columns, lambda values: values[:-1]),
    "dia, few offsets": partial(with_part, "dia", "offsets", lambda v: v[:-1]),
    "dia, few diagonals": partial(with_part, "dia", "data", lambda v: v[:-1]),
    "dia, repeated offsets": partial(with_part, "dia", "offsets", np.zeros_like),
    "lil, index past the end": partial(lil_with_index, 6),
    "lil, negative index": partial(lil_with_index, -1),
    "lil, huge index": partial(lil_with_index, 2**40 + 1),
    "lil, many values": partial(with_part, "lil", "data", put(0, [1.0] * 999)),
    "lil, few rows": partial(with_part, "lil", "rows", lambda v: v[:-1]),
    "pydata coo, index past the end": partial(pydata_with_index, "coo", 6),
    "pydata gcxs, negative index": partial(pydata_with_index, "gcxs", -1),
}


@pytest.mark.parametrize("fault", MALFORMED)
def test_each_fault_of_each_format_is_refused(fault):
    with pytest.raises(ValueError, match="X is a malformed sparse .+ Build it again"):
        book.NewtonLogit().fit(MALFORMED[fault](), LABELS)


def test_the_message_names_the_wrong_index():
    for index in (-7, 6):
        with pytest.raises(ValueError, match=f"the index {index} is outside 0 to 5"):
            well_formed(with_part("csr", "indices", put(3, index)))


def scaled(model):
    """SciPy and scikit-learn read X before the model does."""
    return make_pipeline(MaxAbsScaler(), model)


MODELS = {
    "logit": book.NewtonLogit(),
    "lasso": book.NewtonLogit(l1_ratio=1),
    "softmax margin": book.SoftmaxMarginClassifier(),
    "ordinal": book.OrdinalLogit(),
    "lda": book.FisherLDA(),
    "least squares": book.LeastSquares(),
    "log-linear": book.LogLinearRegression(),
    "poisson": book.GeneralizedLinearModel(family="poisson"),
    "svm": book.CrammerSingerSVM(solver="coordinate", random_state=0),
    "svm by newton": book.CrammerSingerSVM(solver="newton"),
    "rbf": book.CrammerSingerSVM(kernel="rbf", solver="coordinate", random_state=0),
    "ecoc": book.ECOCClassifier(random_state=0),
    "ecoc of another": book.ECOCClassifier(BernoulliNB(), random_state=0),
    "rescaled": book.RescaledClassifier(random_state=0),
    "rescaled other": book.RescaledClassifier(BernoulliNB(), random_state=0),
    "search": book.PathSearchCV(
        book.NewtonLogit(), {"C": [0.1, 1]}, cv=2, error_score="raise"
    ),
    "search of steps": book.PathSearchCV(
        scaled(book.FisherLDA()), {"fisherlda__shrinkage": [0.1]}, cv=2
    ),
}
READERS = ["predict", "predict_proba", "predict_log_proba", "decision_function"]
READERS += ["transform", "code_distances", "expected_cost", "estimate_prior"]


def claiming(shape):
    return sparse.coo_array((X[X != 0], X.nonzero()), shape=shape)


UNUSABLE = [
    (with_part("csr", "indices", put(3, 2**30)), "malformed"),
    (with_part("csc", "indices", put(3, 2**30)), "malformed"),
    (claiming((60, 2**31)).tocsr(), "2,147,483,6.. columns.+hash into fewer"),
    (claiming((60, 2**40)), "columns; the limit is"),
    (claiming((2**40, 6)), "rows but only"),
]


def assert_refuses(call, unusable=UNUSABLE):
    for matrix, message in unusable:
        with pytest.raises(ValueError, match=message):
            call(matrix)


@pytest.mark.parametrize("name", MODELS)
def test_every_method_refuses(name):
    model, y = clone(MODELS[name]), LABELS + 1
    assert_refuses(partial(model.fit, y=y))
    model.fit(stored_as("csr"), y)
    for method in READERS:
        if hasattr(model, method):
            assert_refuses(getattr(model, method))
    for method in ("score", "partial_fit"):
        if hasattr(model, method):
            assert_refuses(partial(getattr(model, method), y=y))


def test_predictions_in_batches_refuse(monkeypatch):
    monkeypatch.setattr(prediction, "_BATCH_SCORES", 30)
    assert_refuses(book.NewtonLogit().fit(X, LABELS).predict)


def test_a_precomputed_kernel_is_refused():
    kernel = sparse.csc_array(X @ X.T)
    svm = book.CrammerSingerSVM(kernel="precomputed", solver="coordinate")
    fitted = clone(svm).fit(kernel, LABELS)
    kernel.indices[3] = 2**30
    assert_refuses(fitted.predict, [(kernel, "malformed")])
    for model in (svm, book.ECOCClassifier(svm), book.PathSearchCV(svm, {"C": [1]})):
        assert_refuses(partial(model.fit, y=LABELS), [(kernel, "malformed")])


@pytest.mark.parametrize("name", ["lasso", "least squares", "poisson", "svm"])
def test_paths_refuse(name):
    assert_refuses(partial(book.regularization_path, MODELS[name], y=LABELS))


@pytest.mark.parametrize("wrap", [clone, scaled])
def test_reports_plots_and_export_refuse(wrap):
    logit = wrap(book.NewtonLogit(C=np.inf)).fit(X, TWO)
    lda = wrap(book.FisherLDA()).fit(X, TWO)
    rescaled = wrap(book.RescaledClassifier()).fit(X, TWO)
    for report, model in [
        (book.summary, logit),
        (inference.anova, logit),
        (inference.diagnostics, logit),
        (inference.marginal_effects, logit),
        (plot.ProjectionDisplay.from_estimator, lda),
        (plot.CostCurveDisplay.from_estimator, rescaled),
    ]:
        assert_refuses(partial(report, model, y=TWO))
    assert_refuses(book.summary(logit, X, TWO).predict_interval)
    assert_refuses(partial(to_onnx, logit))


def in_one_chunk(matrix, shape=None):
    chunk = dask.delayed(lambda: matrix)()
    meta = sparse.csr_array((0, 0))
    return da.from_delayed(chunk, shape or matrix.shape, meta=meta)


@pytest.mark.parametrize("name", ["logit", "least squares", "ecoc", "search"])
def test_dask_chunks_are_refused(name):
    model, good = clone(MODELS[name]), in_one_chunk(stored_as("csr"))
    fitted = clone(model).fit(X, LABELS)
    unusable = [(in_one_chunk(matrix), message) for matrix, message in UNUSABLE[:4]]
    assert_refuses(partial(model.fit, y=LABELS), unusable)
    assert_refuses(lambda bad: fitted.predict(bad).compute(), unusable)
    assert_refuses(lambda bad: model.fit(da.hstack([good, bad]), LABELS), unusable)
    # Only the first chunk is read before the folds are cut.
    twice = np.tile(LABELS, 2)
    assert_refuses(lambda bad: model.fit(da.vstack([good, bad]), twice), unusable[:2])


@pytest.mark.parametrize("n_rows, n_columns", [(60, 5), (59, 6)])
def test_a_dask_chunk_must_have_its_declared_shape(n_rows, n_columns):
    chunks = in_one_chunk(stored_as("csr"), (n_rows, n_columns))
    with pytest.raises(ValueError, match=r"chunk of X has the shape \(60, 6\)"):
        book.NewtonLogit().fit(chunks, LABELS[:n_rows])


def strided(values):
    return values.repeat(2, axis=-1)[..., ::2]


def backwards(values):
    return np.flip(np.flip(values).copy())


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


def unaligned(values):
    shifted = np.frombuffer(bytearray(b"\0" + values.tobytes()), values.dtype, offset=1)
    assert not shifted.flags.aligned
    return shifted.reshape(values.shape)


def byte_swapped(values):
    return values.astype(values.dtype.newbyteorder())


def wide_integers(values):
    return values.astype(np.int64 if values.dtype.kind == "i" else values.dtype)


LAYOUTS = [strided, backwards, read_only, unaligned, byte_swapped, wide_integers]
layouts = pytest.mark.parametrize("layout", LAYOUTS, ids=lambda each: each.__name__)


def laid_out(matrix, layout):
    if not sparse.issparse(matrix):
        return layout(matrix)
    for part in {"data", "indices", "indptr", "offsets"} & set(vars(matrix)):
        setattr(matrix, part, layout(getattr(matrix, part)))
    if matrix.format == "coo":
        matrix.coords = tuple(map(layout, matrix.coords))
    return matrix


@layouts
@pytest.mark.parametrize("form", ["csr", "csc", "bsr", "coo", "dia"])
def test_any_layout_of_a_sparse_matrix_becomes_a_plain_csr(form, layout):
    matrix = laid_out(stored_as(form), layout)
    before = pickle.dumps(matrix)
    checked = well_formed(matrix)
    assert_array_equal(checked.toarray(), X)
    assert checked.format == "csr" and checked.indices.dtype == checked.indptr.dtype
    for part in (checked.data, checked.indices, checked.indptr):
        assert part.flags.c_contiguous and part.flags.aligned and part.dtype.isnative
    assert pickle.dumps(matrix) == before


def test_an_ordinary_csr_is_not_copied():
    checked = well_formed(matrix := stored_as("csr"))
    for part in ("data", "indices", "indptr"):
        assert np.shares_memory(getattr(checked, part), getattr(matrix, part))


def test_unusual_but_valid_matrices_keep_their_values():
    spare, far, mixed = stored_as("csr"), stored_as("dia"), stored_as("csr")
    spare.data = np.append(spare.data, np.nan)
    spare.indices = np.append(spare.indices, -1)
    far.data = np.vstack([far.data, np.ones(6)])
    far.offsets = np.append(far.offsets, 2**40)
    mixed.indices = mixed.indices.astype(np.uint8)
    model = book.NewtonLogit().fit(X, LABELS)
    for matrix in (spare, far, mixed, stored_as("lil"), stored_as("dok")):
        assert_allclose(model.predict_proba(matrix), model.predict_proba(X))


def test_a_stale_claim_to_be_sorted_is_not_believed():
    matrix = stored_as("csr")
    assert matrix.has_canonical_format
    matrix.indices[:] = matrix.indices // 2
    model = book.GeneralizedLinearModel(family="poisson", alpha=0.1, l1_ratio=1)
    expected = clone(model).fit(matrix.toarray(), LABELS).objective_
    assert_allclose(model.fit(matrix, LABELS).objective_, expected, 1e-6)


def outputs(name, form, dtype, layout):
    values = X.astype(dtype)
    if name == "precomputed":
        model = clone(MODELS["rbf"]).set_params(kernel="precomputed")
        values = values @ values.T
    else:
        model = clone(MODELS[name])
    values = laid_out(values if form == "dense" else stored_as(form, values), layout)
    model.fit(values, layout(LABELS + 1), sample_weight=layout(WEIGHT))
    return getattr(model, "decision_function", model.predict)(values)


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("form", ["dense", "csr"])
@pytest.mark.parametrize("name", [*list(MODELS)[:-1], "precomputed"])
def test_the_layout_does_not_change_the_model(name, form, dtype):
    expected = outputs(name, form, dtype, np.copy)
    # The SVM stops at a gap of its `tol`, on a path that rounding can change.
    tolerance = 0.05 if name in ("svm", "svm by newton", "rbf", "precomputed") else 1e-4
    for layout in LAYOUTS:
        found = outputs(name, form, dtype, layout)
        assert_allclose(found, expected, atol=tolerance, err_msg=layout.__name__)


@pytest.mark.kernels
@layouts
def test_the_layout_of_targets_offsets_and_chunks_does_not_matter(layout):
    model, offset = MODELS["poisson"], np.log(WEIGHT)
    expected = clone(model).fit(X, 1.0 * LABELS, WEIGHT, offset).coef_
    values, *others = map(layout, (X, 1.0 * LABELS, WEIGHT, offset))
    lazy = da.from_delayed(dask.delayed(lambda: values)(), X.shape, values.dtype)
    for given in (values, lazy):
        assert_allclose(clone(model).fit(given, *others).coef_, expected, atol=1e-5)


@layouts
def test_the_layout_of_the_sample_does_not_change_an_export(layout):
    model = book.NewtonLogit().fit(X, LABELS)
    assert to_onnx(model, layout(X)) == to_onnx(model, X)
