"""Exporting the learners of other libraries, with skl2onnx and without it."""

import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from sklearn.base import (
    BaseEstimator,
    TransformerMixin,
    clone,
)
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import (
    LinearDiscriminantAnalysis,
    QuadraticDiscriminantAnalysis,
)
from sklearn.ensemble import (
    BaggingClassifier,
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    PowerTransformer,
    StandardScaler,
)
from sklearn.svm import SVC, LinearSVC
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
    skl2onnx,
)

# The wrappers seed their learners. A few random forests tie two classes in some row,
# and rounding then decides the label.
ecoc = partial(book.ECOCClassifier, random_state=0)
rescaled = partial(book.RescaledClassifier, random_state=0)


@pytest.mark.slow
@needs_skl2onnx
@pytest.mark.parametrize(
    "learner",
    [
        LogisticRegression(),
        LinearSVC(),
        SVC(),
        RidgeClassifier(),
        GaussianNB(),
        RandomForestClassifier(7, min_samples_leaf=5),
        GradientBoostingClassifier(n_estimators=5),
        CalibratedClassifierCV(book.CrammerSingerSVM(), cv=2),
        make_pipeline(PCA(3), LogisticRegression()),
    ],
    ids=lambda learner: type(learner).__name__,
)
def test_learners_of_other_libraries(learner):
    models = [ecoc(learner, code="ovr", decoding=name) for name in ("learned", "loss")]
    models += [rescaled(learner)] * hasattr(learner, "predict_proba")
    for model in models:
        model.fit(X, LABELS)
        assert_same(model, to_onnx(model, X), NEW, 1e-4)


@needs_skl2onnx
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "model, y",
    [
        (book.NewtonLogit(), CODES > 0),
        (ecoc(), LABELS),
        (rescaled(RandomForestClassifier(7, min_samples_leaf=5)), LABELS),
        (book.LeastSquares(), SHARES),
    ],
    ids=["logit", "code", "forest", "least squares"],
)
def test_skl2onnx_knows_our_estimators(model, y, dtype):
    model = make_pipeline(StandardScaler(), clone(model)).fit(X, y)
    assert_same(model, skl2onnx.to_onnx(model, dtype(X[:1])), dtype(NEW), 1e-4)


@pytest.mark.parametrize("has_seen_gaps", [True, False])
@pytest.mark.parametrize(
    "trees",
    [
        DecisionTreeClassifier(),
        RandomForestClassifier(9),
        ExtraTreesClassifier(3),
        HistGradientBoostingClassifier(max_iter=3),
    ],
    ids=repr,
)
def test_trees_send_gaps_down_the_same_branch(trees, has_seen_gaps):
    known, new = (np.where(each > 1, np.nan, each) for each in (X, NEW))
    model = rescaled(clone(trees).set_params(random_state=0, min_samples_leaf=3))
    model.fit(known if has_seen_gaps else X, LABELS)
    assert_same(model, to_onnx(model, X), new)


def run_without(module, code):
    code = f"import sys; sys.modules['{module}'] = None\n{code}"
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


@pytest.mark.slow
def test_the_import_says_what_to_install():
    result = run_without("onnxruntime", "import sklearn_linear_book.export")
    assert 'install "sklearn-linear-book[onnx]"' in result.stderr


@pytest.mark.slow
def test_only_steps_of_other_libraries_need_skl2onnx():
    code = """
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer, StandardScaler
from sklearn_linear_book import NewtonLogit
from sklearn_linear_book.export import to_onnx
for scaler in (StandardScaler(), QuantileTransformer(n_quantiles=2)):
    model = make_pipeline(scaler, NewtonLogit()).fit([[0.0], [1.0]], [0, 1])
    print(to_onnx(model, [[0.0]]).graph.name)
"""
    result = run_without("skl2onnx", code)
    assert result.stdout.split() == ["NewtonLogit"]
    assert "Exporting QuantileTransformer needs skl2onnx" in result.stderr


@pytest.mark.parametrize("y", [CODES > 0, LABELS], ids=["two", "four"])
@pytest.mark.parametrize(
    "learner",
    [
        LinearDiscriminantAnalysis(),
        QuadraticDiscriminantAnalysis(),
        BaggingClassifier(n_estimators=3, max_features=2, random_state=0),
        HistGradientBoostingClassifier(max_iter=3),
    ],
    ids=lambda learner: type(learner).__name__,
)
@pytest.mark.slow
def test_learners_that_are_converted_here(learner, y):
    for model in (clone(learner), ecoc(learner, code="ovr", decoding="loss")):
        model.fit(X, y)
        assert_same(model, to_onnx(model, X[:1]), np.vstack([NEW, 100 * NEW]))


def test_boosted_splits_keep_all_their_digits():
    model = HistGradientBoostingClassifier(max_iter=3).fit(1.7e9 + X, LABELS)
    assert_same(model, to_onnx(model, 1.7e9 + X[:1]), 1.7e9 + NEW)


def test_a_tie_of_votes_stays_a_tie():
    forest = RandomForestClassifier(14, random_state=0).fit(X, CODES == 0)
    assert (forest.predict_proba(NEW) == 0.5).any()
    assert_same(forest, to_onnx(forest, X[:1]), NEW, 0)


def test_values_on_a_split_in_float32():
    odd, even = (np.float32(2 * each.round() + k) for each, k in ((X, 21), (NEW, 20)))
    model = make_pipeline(StandardScaler(), DecisionTreeClassifier(random_state=0))
    assert_same(model.fit(odd, LABELS), to_onnx(model, odd[:1]), even, 1e-6)
    model.set_params(standardscaler=FunctionTransformer(np.log)).fit(odd, LABELS)
    with pytest.raises(TypeError, match="behind log in float32"):
        to_onnx(model, odd[:1])


@pytest.mark.parametrize(
    "kind", [RandomForestClassifier, HistGradientBoostingClassifier]
)
def test_categorical_splits_are_refused(kind):
    if "categorical_features" not in kind().get_params():
        pytest.skip("this scikit-learn's forests have no categorical splits")
    rows = np.c_[CODES, X][:40]
    with pytest.raises(TypeError, match="categorical_features"):
        to_onnx(kind(categorical_features=[0]).fit(rows, CODES[:40] == 1), rows[:1])


@needs_skl2onnx
@pytest.mark.parametrize("y", [CODES > 0, LABELS], ids=["two", "four"])
@pytest.mark.parametrize(
    "model",
    [
        SVC(),
        rescaled(GaussianNB()),
        KNeighborsClassifier(),
        make_pipeline(PowerTransformer(), PCA(3), book.NewtonLogit()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_parts_that_skl2onnx_converts(model, y):
    model = clone(model).fit(X, y)
    graph = to_onnx(model, X[:1])
    assert_same(model, graph, NEW, 1e-4)
    assert_gaps_give_nan(graph)


@pytest.mark.parametrize(
    "model, message",
    [
        (TunedThresholdClassifierCV(book.NewtonLogit(), cv=2), "ignores the threshold"),
        (CalibratedClassifierCV(book.FisherLDA(), method="isotonic"), "interpolate"),
        (rescaled(KNeighborsClassifier()), "equally near"),
        (CalibratedClassifierCV(KNeighborsClassifier()), "inside Calibrated"),
    ],
)
def test_known_faults_of_skl2onnx_are_refused(model, message):
    with pytest.raises(TypeError, match=message):
        to_onnx(model.fit(X.round(), CODES > 0), X[:1])


class Capped(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.n_features_in_ = X.shape[1]
        return self

    def transform(self, X):
        return X.clip(max=50)


@needs_skl2onnx
def test_a_converter_that_is_wrong_far_from_the_examples_is_refused():
    def same_shape(operator):
        operator.outputs[0].type = operator.inputs[0].type

    def without_the_cap(scope, operator, container):
        names = operator.input_full_names, operator.output_full_names
        container.add_node("Identity", *names, name="uncapped")

    skl2onnx.update_registered_converter(Capped, "Capped", same_shape, without_the_cap)
    model = make_pipeline(Capped(), book.NewtonLogit()).fit(X, LABELS)
    with pytest.raises(ValueError, match="Capped cannot be exported.*on other values"):
        to_onnx(model, X)


@needs_skl2onnx
def test_a_float32_operator_on_timestamps_is_refused():
    late = 1.7e9 + 100 * X
    with pytest.raises(ValueError, match="SVC cannot be exported.*StandardScaler"):
        to_onnx(SVC().fit(late, LABELS), late[:1])


@needs_skl2onnx
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_an_svc_with_probabilities():
    svc = SVC(probability=True, random_state=0)
    model = rescaled(svc).fit(X, CODES > 0)
    assert_same(model, to_onnx(model, X[:1]), NEW, 1e-4)
    model = ecoc(svc, code="ovr", decoding="loss").fit(X, LABELS)  # needs its margins
    for convert in (to_onnx, skl2onnx.to_onnx):
        with pytest.raises(ValueError, match="SVC cannot be exported"):
            convert(model, X[:1])
