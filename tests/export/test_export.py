"""Exported graphs, run by onnxruntime on rows that the export has not seen."""

from functools import partial

import numpy as np
import pytest
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    StandardScaler,
)
from sklearn.tree import DecisionTreeClassifier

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
    needs_skl2onnx,
    run,
    skl2onnx,
)

ecoc = partial(book.ECOCClassifier, random_state=0)
rescaled = partial(book.RescaledClassifier, random_state=0)
CLASSIFIERS = [
    book.NewtonLogit(),
    book.NewtonLogit(alpha=1e4, l1_ratio=1),
    book.SoftmaxMarginClassifier(),
    book.FisherLDA(),
    *(book.CrammerSingerSVM(kernel=k, coef0=1) for k in ("linear", "rbf", "poly")),
    *(
        ecoc(decoding=decoding, outputs=outputs)
        for decoding in ("learned", "hamming", "euclidean", "loss")
        for outputs in ("soft", "hard")
    ),
    *(
        ecoc(code="ovo", decoding=decoding, loss=loss)
        for decoding in ("loss", "weighted_loss")
        for loss in ("logistic", "exponential", "linear", "quadratic")
    ),
    ecoc(book.CrammerSingerSVM(kernel="rbf"), code="ovr"),
    ecoc(rescaled(), code="ovr"),
    rescaled(cost_matrix="balanced"),
    rescaled(strategy="easy_ensemble", n_estimators=3, target_prior="train"),
    rescaled(make_pipeline(StandardScaler(), book.FisherLDA())),
    book.PathSearchCV(book.NewtonLogit(), {"C": [0.1, 1]}, cv=2),
]


@pytest.mark.parametrize("target", ["four", "two", "one without weight"])
@pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)
@pytest.mark.slow
def test_classifiers(model, target):
    y = CODES > 0 if target == "two" else LABELS
    weight = 1.0 * ((CODES != 1) | (target != "one without weight"))
    model = clone(model).fit(X, y, sample_weight=weight)
    graph = to_onnx(model, X[:3])
    assert_same(model, graph, NEW)
    assert_gaps_give_nan(graph)
    graph = to_onnx(model, np.float32(X[:3]))
    assert_same(model, graph, np.float32(NEW), 1e-4)
    assert run(graph, np.float32(NEW))[1].dtype == np.float32


@pytest.mark.parametrize(
    "model",
    [
        book.LeastSquares(),
        book.LogLinearRegression(estimate="mean"),
        *(book.GeneralizedLinearModel(link=link) for link in book.links.BY_NAME),
        book.GeneralizedLinearModel(family="negative_binomial", offset_column=1),
    ],
    ids=repr,
)
def test_regressors(model):
    model = clone(model).fit(X, SHARES)
    graph = to_onnx(model, X)
    assert run(graph, NEW)[0].shape == (200,)
    assert_gaps_give_nan(graph)
    assert_same(model, graph, np.vstack([NEW, 20 * NEW]))


def test_several_targets_zero_exposure_and_ruled_out_class():
    model = book.LeastSquares().fit(X, X[:, :2] ** 2)
    assert_same(model, to_onnx(model, X), NEW)
    model = book.GeneralizedLinearModel(family="poisson", offset_column=0).fit(X, CODES)
    assert run(to_onnx(model, X), np.array([[-np.inf, 1, 1, 1]]))[0] == 0
    model = book.FisherLDA(priors=[0, 1]).fit(X, CODES > 0)
    assert_same(model, to_onnx(model, X), NEW)
    model = rescaled(DecisionTreeClassifier(), target_prior=[0, 0.5, 0.5, 0]).fit(
        X, CODES
    )
    assert_same(model, to_onnx(model, X), NEW)


@pytest.mark.parametrize("wrap", [lambda svm: svm, lambda svm: ecoc(svm, code="ovo")])
def test_precomputed_kernel(wrap):
    model = wrap(book.CrammerSingerSVM(kernel="precomputed")).fit(X @ X.T, CODES)
    assert_same(model, to_onnx(model, X @ X.T), NEW @ X.T)


def test_sparse_weights_make_a_small_graph():
    wide = sparse.hstack([X, sparse.random_array((200, 5000), rng=0)], "csr")
    model = book.NewtonLogit(alpha=5, l1_ratio=1).fit(wide, LABELS).sparsify()
    graph = to_onnx(model, wide[:2])
    assert graph.ByteSize() < 3000
    assert_same(model, graph, wide.toarray())


def test_discriminant_as_a_transformer():
    lda = book.FisherLDA(n_components=2).fit(X, LABELS)
    assert_allclose(run(to_onnx(lda, X, transform=True), NEW)[0], lda.transform(NEW))
    model = make_sampling_pipeline(SMOTE(random_state=0), lda, book.NewtonLogit()).fit(
        X, LABELS
    )
    assert_same(model, to_onnx(model, X), NEW)


@pytest.mark.parametrize(
    "model",
    [
        book.NewtonLogit(),
        book.FisherLDA(),
        book.CrammerSingerSVM(kernel="rbf", gamma=1e-4),
        make_pipeline(StandardScaler(), book.NewtonLogit()),
    ],
    ids=repr,
)
def test_a_timestamp_keeps_its_accuracy_or_is_refused(model):
    late, new = (each * [1, 1000, 1, 1] + [0, 1.7e9, 0, 0] for each in (X, NEW))
    model = clone(model).fit(late, LABELS)
    assert_same(model, to_onnx(model, late), new)
    with pytest.raises(ValueError, match=r"too coarse for the columns \['x1'\]"):
        to_onnx(model, np.float32(late[:1]))


class OwnLink(book.links.Log):
    pass


class Unknown(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def decision_function(self, X):
        return X[:, 0]


def product(A, B):
    return A @ B.T


@pytest.mark.parametrize(
    "model, name",
    [
        (book.CrammerSingerSVM(kernel=product), "kernel product"),
        (book.GeneralizedLinearModel(link=OwnLink()), "link OwnLink"),
        pytest.param(
            ecoc(Unknown(), decoding="loss"), "Unknown cannot", marks=needs_skl2onnx
        ),
        (make_pipeline(FunctionTransformer(np.sin), book.FisherLDA()), r"\(sin\)"),
    ],
)
def test_python_code_is_refused_by_name(model, name):
    with pytest.raises(TypeError, match=name):
        to_onnx(model.fit(X, CODES), X)


def test_a_subclass_that_predicts_in_its_own_way_is_refused():
    class Capped(book.LeastSquares):
        def predict(self, X):
            return super().predict(X).clip(max=100)

    class Renamed(book.LeastSquares):
        pass

    with pytest.raises(TypeError, match="Capped.predict is Python code"):
        to_onnx(Capped().fit(X, SHARES), X)
    model = Renamed().fit(X, SHARES)
    assert_same(model, to_onnx(model, X), NEW)


def test_a_separate_offset_is_refused():
    glm = book.GeneralizedLinearModel(family="poisson").fit(X, CODES, offset=X[:, 0])
    for model in (glm, make_pipeline(glm)):
        with pytest.raises(ValueError, match="graph has no input.*offset_column"):
            to_onnx(model, X)
    if skl2onnx:
        with pytest.raises(ValueError, match="graph has no input"):
            skl2onnx.to_onnx(glm, X[:1])


def test_coarse_float32_is_refused_though_the_example_is_beyond_doubt():
    late = X * [1, 1000, 1, 1] + [0, 1.7e9, 0, 0]
    model = book.NewtonLogit().fit(late, CODES == 1)
    example = np.float32([[-40, 1.7e9, 0, 0]])
    assert model.predict_proba(example).min() < 1e-6
    with pytest.raises(ValueError, match="too coarse"):
        to_onnx(model, example)


def test_a_timestamp_that_spans_years_fits_in_float32():
    late, new = (
        np.float32(each * [1, 1e8, 1, 1] + [0, 1.7e9, 0, 0]) for each in (X, NEW)
    )
    model = make_pipeline(StandardScaler(), book.NewtonLogit()).fit(late, LABELS)
    assert_same(model, to_onnx(model, late), new, 1e-6)


def test_an_exponential_loss_may_underflow():
    model = ecoc(decoding="loss", loss="exponential").fit(X, CODES > 0)
    assert_same(model, to_onnx(model, 1e4 * X), 1e4 * NEW)
