"""Models that a release saved must load and predict the same in every later one.

`python -m tests.test_persistence` saves this version's models under tests/saved.
Files that are there already are never rewritten.
"""

import inspect
import io
import pickle
from copy import deepcopy
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator, clone

import sklearn_linear_book as book
from tests.support.saved_data import FRAME, X, outputs, target

SAVED = Path(__file__).parent / "saved"
# The defaults of ECOCClassifier up to 0.2.0, which its saved models keep.
HINGE = {"code_loss": "hinge", "C": 1.0, "cv": None}
MODELS = {
    "logit": book.NewtonLogit(store_iterates=True),
    "lda": book.FisherLDA(shrinkage="auto"),
    "svm": book.CrammerSingerSVM(),
    "svm_rbf": book.CrammerSingerSVM(kernel="rbf"),
    "softmax_margin": book.SoftmaxMarginClassifier(),
    "ecoc": book.ECOCClassifier(code="ovo", random_state=0, **HINGE),
    "ecoc_lda": book.ECOCClassifier(
        book.FisherLDA(), code="ovr", decoding="loss", **HINGE
    ),
    "rescaled": book.RescaledClassifier(
        strategy="easy_ensemble", n_estimators=2, random_state=0
    ),
    "least_squares": book.LeastSquares(alpha=0.1),
    "log_linear": book.LogLinearRegression(estimate="mean"),
    "glm": book.GeneralizedLinearModel(family="gamma", link=book.links.Log()),
    "tweedie": book.GeneralizedLinearModel(family="tweedie", power=1.2),
    "svm_poly": book.CrammerSingerSVM(kernel="poly", degree=2, coef0=1.0),
    "class_without_weight": book.NewtonLogit(class_weight={"b": 0}),
    "lasso": book.NewtonLogit(alpha=1.0, l1_ratio=1, bounds=(-2, None)),
    "elastic_net": book.LeastSquares(alpha=2.0, l1_ratio=0.5, penalty_factor=[0, 1, 2]),
    "negative_binomial": book.GeneralizedLinearModel(
        family="negative_binomial", offset_column=1
    ),
    "measured_prior": book.RescaledClassifier(
        strategy="undersample", train_prior="cv", random_state=0
    ),
    "search": book.PathSearchCV(
        book.NewtonLogit(), {"C": [0.1, 10]}, cv=2, rule="one_se"
    ),
    "ordinal": book.OrdinalLogit(order=["b", "a", "c"], link="cloglog"),
    "ecoc_softmax": book.ECOCClassifier(random_state=0),
    "rescaled_ordinal": book.RescaledClassifier(
        book.OrdinalLogit(order=["b", "a", "c"]), cost_matrix="balanced"
    ),
    "frame_logit": book.NewtonLogit(standardize=True),
    "frame_groups": book.LeastSquares(alpha=2.0, l1_ratio=1, feature_groups="columns"),
    "frame_lda": book.FisherLDA(),
    "frame_svm": book.CrammerSingerSVM(kernel="rbf"),
    "frame_ecoc": book.ECOCClassifier(code="ovr", random_state=0),
    "frame_rescaled": book.RescaledClassifier(strategy="reweight"),
    "frame_search": book.PathSearchCV(book.LeastSquares(), {"alpha": [0.1, 10]}, cv=2),
    "frame_formula": book.FormulaTransformer(
        "bs(age, df=4) * shift + scale(size) + home"
    ),
}


def rows(name):
    return FRAME if name.startswith("frame_") else X


def assert_predicts(model, expected, X):
    for name, values in expected.items():
        check = assert_array_equal if values.dtype.kind == "U" else assert_allclose
        actual = getattr(model, name)(X)
        if name == "decision_function":  # 0.1.0 scored a class without weight −inf
            actual = np.where((values == -np.inf) & (actual < -745), -np.inf, actual)
        check(actual, values)


def defaults(model):
    parameters = inspect.signature(type(model)).parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty}


def load_skops(data):
    types = skops.io.get_untrusted_types(data=data)
    own = set(types)
    if "sklearn_linear_book.search.PathSearchCV" in own:
        # It keeps its scorer, as GridSearchCV does.
        own.remove("sklearn.metrics._scorer._PassthroughScorer")
    if "sklearn_linear_book.svm.CrammerSingerSVM" in own:
        # The support vectors of a frame with factors are sparse.
        own.discard("scipy.sparse._csr.csr_array")
    assert all(name.startswith("sklearn_linear_book.") for name in own)
    assert not any("._" in name for name in own)
    return skops.io.loads(data, trusted=types)


LOADERS = {
    "pickle": pickle.loads,
    "joblib": lambda data: joblib.load(io.BytesIO(data)),
    "skops": load_skops,
}


def serialised(model):
    buffer = io.BytesIO()
    joblib.dump(model, buffer)
    return {
        "pickle": pickle.dumps(model),
        "joblib": buffer.getvalue(),
        "skops": skops.io.dumps(model),
    }


def is_plain(value):
    if isinstance(value, book.PathSearchCV):
        return is_plain({k: v for k, v in vars(value).items() if k != "scorer_"})
    if isinstance(value, BaseEstimator):
        return is_plain(vars(value))
    if isinstance(value, dict | list | tuple):
        return all(map(is_plain, value.values() if isinstance(value, dict) else value))
    arrays = np.ndarray | np.generic | csr_array
    return isinstance(value, arrays | str | int | float | book.Link | None)


@pytest.mark.parametrize("name", MODELS)
def test_round_trips(name):
    X = rows(name)
    model = clone(MODELS[name]).fit(X, target(MODELS[name]))
    assert is_plain(model)
    for kind, data in serialised(model).items():
        assert_predicts(LOADERS[kind](data), outputs(model, X), X)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize(
    "path", sorted(SAVED.glob("*/*.npz")), ids=lambda p: f"{p.parent.name}/{p.stem}"
)
def test_saved_models_still_work(path):
    X = rows(path.stem)
    with np.load(path) as file:
        expected = dict(file)
    saved = {kind: expected.pop(kind).tobytes() for kind in LOADERS}
    for kind, data in saved.items():
        model = LOADERS[kind](data)
        assert_predicts(model, expected, X)
        assert clone(model).get_params().keys() == model.get_params().keys()
        assert repr(model) == repr(MODELS[path.stem])
        assert type(model).__name__ in model._repr_html_()
        assert_predicts(deepcopy(model).set_params(**defaults(model)), expected, X)
        fresh = clone(MODELS[path.stem]).fit(X, target(model))
        assert vars(model).keys() == vars(fresh).keys()
        if hasattr(fresh, "intercept_"):
            assert model.intercept_.shape == fresh.intercept_.shape
        assert_predicts(deepcopy(model).fit(X, target(model)), outputs(fresh, X), X)
        if hasattr(model, "partial_fit"):
            twice = clone(model).fit(X, target(model), np.full(len(X), 2))
            assert_predicts(model.partial_fit(X, target(model)), outputs(twice, X), X)


def test_an_old_model_reads_categories_as_it_did_until_it_is_refitted():
    numbers, y = pd.DataFrame({"grade": [1, 2, 3, 3]}), [2, 4, 6, 6]
    model = book.LeastSquares().fit(numbers, y)
    new = pickle.loads(pickle.dumps(model))
    del model._casts_any_column  # which 0.2.0 did not have
    old = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(model))))
    assert_allclose(old.predict(numbers.astype("category")), y)
    for refusing in (new, old.fit(numbers, y)):
        with pytest.raises(ValueError, match="hold categories"):
            refusing.predict(numbers.astype("category"))


def test_an_old_model_with_an_offset_predicts_the_rate_until_it_is_refitted():
    X, y, offset = [[0], [0], [1], [1]], [1, 5, 6, 10], np.log([1, 5, 1, 3])
    model = book.GeneralizedLinearModel(family="poisson").fit(X, y, offset=offset)
    new = pickle.loads(pickle.dumps(model))
    del model._default_offset  # which 0.2.0 did not have
    old = pickle.loads(pickle.dumps(model))
    assert_allclose(old.predict(X), [1, 1, 4, 4])
    assert_allclose(old.predict(X, offset), [1, 5, 4, 12])
    for refusing in (new, old.fit(X, y, offset=offset)):
        with pytest.raises(ValueError, match="offset=0"):
            refusing.predict(X)


def test_an_old_model_reads_an_offset_column_of_true_as_the_position_1():
    model = book.GeneralizedLinearModel(offset_column=1).fit(X, X[:, 0] ** 2)
    expected = model.predict(X)
    model.offset_column = model._fitted_parameters["offset_column"] = True
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(X), expected)


if __name__ == "__main__":
    for name, model in MODELS.items():
        path = SAVED / book.__version__ / f"{name}.npz"
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            model.fit(rows(name), target(model))
            files = {
                k: np.frombuffer(data, np.uint8)
                for k, data in serialised(model).items()
            }
            np.savez_compressed(path, **files, **outputs(model, rows(name)))
