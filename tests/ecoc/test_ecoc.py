from itertools import combinations

import cvxpy as cp
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits, load_iris, make_blobs, make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedKFold,
    cross_val_predict,
)
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from sklearn_linear_book import (
    CrammerSingerSVM,
    ECOCClassifier,
    FisherLDA,
    NewtonLogit,
    SoftmaxMarginClassifier,
)
from sklearn_linear_book._ecoc import learners
from sklearn_linear_book.codes import least_row_distance, make_code

X, y = make_blobs(300, n_features=4, centers=5, cluster_std=5, random_state=0)


class ColumnReader(ClassifierMixin, BaseEstimator):
    """Predicts the sign of the column that matches its labels best."""

    def fit(self, X, y):
        self.classes_, self.column_ = np.arange(2), np.argmax((2 * y - 1) @ X)
        return self

    def predict(self, X):
        return (X[:, self.column_] > 0).astype(int)


def decoder_for(code, **options):
    model = ECOCClassifier(ColumnReader(), code=code, **options)
    model.fit(np.array(code), np.arange(len(code)))
    for column, learner in enumerate(model.estimators_):
        learner.column_ = column
    return model


@pytest.mark.parametrize(
    "code, outputs, hamming, squared",
    [
        (
            [
                [-1, 1, -1, 1, 1],
                [1, -1, -1, 1, -1],
                [-1, 1, 1, -1, 1],
                [-1, -1, 1, 1, -1],
            ],
            [-1, -1, 1, -1, 1],
            [3, 4, 1, 2],
            [12, 16, 4, 8],
        ),
        (
            [
                [-1, -1, 1, 1, -1, 1, 1],
                [-1, 0, 0, 0, 1, -1, 0],
                [1, 1, -1, -1, -1, 1, -1],
                [-1, 1, 0, 1, -1, 0, 1],
            ],
            [-1, 1, 1, -1, 1, -1, 1],
            [4, 2, 5, 3],
            [16, 4, 20, 10],
        ),
    ],
)
def test_textbook_distances(code, outputs, hamming, squared):
    for decoding, expected in [("hamming", hamming), ("euclidean", np.sqrt(squared))]:
        model = decoder_for(code, decoding=decoding)
        assert_allclose(model.code_distances([outputs]), [expected])
        assert model.predict([outputs]) == np.argmin(expected)


def test_flipped_outputs_are_corrected():
    code = make_code("optimal", 6, 14)
    model = decoder_for(code, decoding="hamming")
    n_flips = int(least_row_distance(code) - 1) // 2
    assert n_flips >= 3
    for flipped in combinations(range(14), n_flips):
        outputs = code * np.where(np.isin(np.arange(14), flipped), -1, 1)
        assert_array_equal(model.predict(outputs), np.arange(6))


@pytest.mark.parametrize(
    "loss, formula",
    [
        ("hinge", lambda z: np.maximum(0, 1 - z)),
        ("logistic", lambda z: np.log1p(np.exp(-z))),
        ("exponential", lambda z: np.exp(-z)),
        ("linear", lambda z: -z),
        ("quadratic", lambda z: (1 - z) ** 2),
    ],
)
def test_loss_decodings(loss, formula):
    model = ECOCClassifier(decoding="loss", loss=loss, random_state=0).fit(X, y)
    margins = np.column_stack([e.decision_function(X) for e in model.estimators_])
    terms, used = formula(margins[:, None, :] * model.code_), model.code_ != 0
    assert_allclose(model.code_distances(X), terms.sum(axis=2))
    model.set_params(decoding="weighted_loss").fit(X, y)
    assert_allclose(
        model.code_distances(X), (terms * used).sum(axis=2) / used.sum(axis=1)
    )
    ovr = ECOCClassifier(code="ovr", decoding="loss", loss=loss).fit(X, y)
    expected = OneVsRestClassifier(NewtonLogit()).fit(X, y).predict(X)
    assert_array_equal(ovr.predict(X), expected)


def test_one_vs_one_is_voting():
    ours = ECOCClassifier(code="ovo", decoding="hamming").fit(X, y)
    theirs = OneVsOneClassifier(NewtonLogit()).fit(X, y)
    votes = np.sort(theirs.decision_function(X).round(), axis=1)
    is_clear = votes[:, -1] > votes[:, -2]
    assert_array_equal(ours.predict(X)[is_clear], theirs.predict(X)[is_clear])


@pytest.mark.parametrize("n_classes", [2, 3, 5])
@pytest.mark.parametrize("outputs", ["soft", "hard"])
@pytest.mark.slow
def test_learned_matrix_solves_its_problem(n_classes, outputs):
    labels, weight = y % n_classes, 1.0 + np.arange(len(y)) % 3
    options = {"code_loss": "hinge", "outputs": outputs, "cv": None}
    model = ECOCClassifier(C=0.7, random_state=0, **options).fit(X, labels, weight)
    F = np.column_stack([2 * e.predict_proba(X)[:, 1] - 1 for e in model.estimators_])
    F = np.sign(F) if outputs == "hard" else F
    M, slack = cp.Variable(model.code_.shape), cp.Variable(len(y), nonneg=True)
    constraints = [
        F[labels == k] @ (M[k] - M[other]) >= 1 - slack[labels == k]
        for k in range(n_classes)
        for other in set(range(n_classes)) - {k}
    ]
    goal = cp.Minimize(cp.sum_squares(M) + 0.7 * weight @ slack)
    cp.Problem(goal, constraints).solve(solver="CLARABEL")
    assert_allclose(model.learned_code_, M.value, atol=1e-3)


def test_temperature_minimises_the_smoothed_cross_entropy():
    model = ECOCClassifier(decoding="euclidean", cv=None, random_state=0).fit(X, y)
    doubt = 1 / (60 + 2)
    targets = np.where(np.eye(5)[y] == 1, 1 - doubt, doubt / 4)
    scores = model.decision_function(X)
    best = minimize_scalar(
        lambda T: -(targets * log_softmax(scores / T, axis=1)).sum(), bounds=(0.01, 10)
    )
    assert_allclose(model.temperature_, best.x, rtol=1e-3)


@pytest.mark.parametrize("own", [NewtonLogit, FisherLDA, CrammerSingerSVM])
def test_fast_paths_equal_the_generic_one(own, spy):
    fitted_alone = spy(learners, "_fit_column")
    read_alone = spy(learners.Learners, "_outputs")
    subclass = type("Subclass", (own,), {})
    options = {"n_columns": 20, "decoding": "euclidean", "cv": None, "random_state": 0}
    far, weight = X + np.array([0, 0, 0, 1e6]), np.arange(len(y)) % 3
    fast = ECOCClassifier(own(), **options).fit(far, y, weight)
    assert len(fitted_alone) == (0 if own in (NewtonLogit, FisherLDA) else 20)
    assert not read_alone
    generic = ECOCClassifier(subclass(), **options).fit(far, y, weight)
    assert fitted_alone and read_alone
    assert_allclose(fast.predict_proba(far), generic.predict_proba(far), atol=1e-7)
    assert vars(fast.estimators_[0]).keys() == vars(generic.estimators_[0]).keys()


@pytest.mark.parametrize(
    "option",
    [{"fit_intercept": False}, {"class_weight": "balanced"}, {"store_iterates": True}],
)
def test_no_shortcut_ignores_a_parameter_of_the_learner(option):
    options = {"n_columns": 20, "cv": None, "random_state": 0}
    model = ECOCClassifier(NewtonLogit(**option), **options).fit(X, y)
    side = model.code_[y, 0]
    alone = NewtonLogit(**option).fit(X[side != 0], side[side != 0] > 0)
    assert_allclose(model.estimators_[0].coef_, alone.coef_)
    assert model.estimators_[0].history_.keys() == alone.history_.keys()


@pytest.mark.parametrize("cv", ["auto", 3])
def test_precomputed_kernel(cv):
    options = {"cv": cv, "n_columns": 8, "random_state": 0}
    direct = ECOCClassifier(SVC(gamma=0.01), **options).fit(X[:200], y[:200])
    gram = rbf_kernel(X, X[:200], gamma=0.01)
    model = ECOCClassifier(SVC(kernel="precomputed"), **options).fit(
        gram[:200], y[:200]
    )
    assert_allclose(model.predict_proba(gram), direct.predict_proba(X), atol=1e-3)


def test_pipeline_learner_selects_columns_by_name_and_gets_weights():
    frame = pd.DataFrame(X, columns=list("abcd")).assign(note="text")
    select = make_column_transformer(("passthrough", ["a", "c"]))
    weight = np.arange(len(y)) % 3
    options = {"code": "ovo", "decoding": "loss", "cv": None}
    model = ECOCClassifier(make_pipeline(select, NewtonLogit()), **options)
    model.fit(frame, y, weight)
    plain = X[:, [0, 2]]
    expected = ECOCClassifier(**options).fit(plain.repeat(weight, 0), y.repeat(weight))
    assert_allclose(
        model.predict_proba(frame), expected.predict_proba(plain), atol=1e-7
    )


def test_matrix_is_learned_from_out_of_fold_outputs():
    options = {"code": "ovr", "cv": KFold(4)}
    model = ECOCClassifier(KNeighborsClassifier(), **options).fit(X, y)
    F = [
        cross_val_predict(
            KNeighborsClassifier(), X, y == k, cv=KFold(4), method="predict_proba"
        )
        @ [-1, 1]
        for k in range(5)
    ]
    expected = SoftmaxMarginClassifier(C=5, fit_intercept=False).fit(np.transpose(F), y)
    assert_allclose(model.learned_code_, expected.coef_, atol=1e-8)


@pytest.mark.filterwarnings("ignore:The least populated class")
def test_fold_without_a_rare_class():
    labels = np.where(np.arange(len(y)) == 0, 9, y)
    model = ECOCClassifier(code="ovo", cv=StratifiedKFold(3)).fit(X, labels)
    assert model.score(X, labels) > 0.7


@pytest.mark.slow
def test_parallel_fit_is_identical():
    learner = DecisionTreeClassifier(max_features=1)
    one, two = (
        ECOCClassifier(learner, code="ovr", n_jobs=n_jobs, random_state=0)
        .fit(X, y)
        .predict_proba(X)
        for n_jobs in (None, 2)
    )
    assert_array_equal(one, two)


def test_metadata_is_routed_by_row():
    class Recorder(ColumnReader):
        def fit(self, X, y, tag=None):
            assert_array_equal(tag, X[:, 0])
            return super().fit(X, y)

    metadata = {"tag": X[:, 0], "groups": np.arange(len(y)) % 4}
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        ECOCClassifier(Recorder()).fit(X, y, **metadata)
    with sklearn.config_context(enable_metadata_routing=True):
        model = ECOCClassifier(Recorder().set_fit_request(tag=True), cv=GroupKFold(2))
        assert len(model.fit(X, y, **metadata).estimators_) == 35


def test_discriminant_code_splits_the_far_groups_first():
    centres = [[0, 0], [30, 0], [0, 4], [30, 4], [60, 40]]
    X, y = make_blobs(200, centers=centres, random_state=0)
    code = ECOCClassifier(code="discriminant").fit(X, y).code_
    groups = {frozenset(np.flatnonzero(c == side)) for c in code.T for side in (-1, 1)}
    assert code.shape == (5, 4)
    assert {frozenset({0, 2}), frozenset({1, 3})} <= groups


@pytest.mark.slow
@pytest.mark.parametrize("design", ["dense", "sparse"])
def test_a_thousand_classes(design):
    X, y = make_blobs(3000, n_features=150, centers=1000, random_state=0)
    model = ECOCClassifier(
        FisherLDA(), code=design, decoding="loss", cv=None, random_state=0
    )
    assert model.fit(X, y).score(X, y) > 0.5


def test_refusals():
    iris = load_iris(return_X_y=True)
    with pytest.raises(ValueError, match=r"ECOCClassifier\(class_weight"):
        ECOCClassifier(NewtonLogit(class_weight={0: 2})).fit(*iris)
    with pytest.raises(ValueError, match="KNeighborsClassifier takes no sample_weight"):
        ECOCClassifier(KNeighborsClassifier(), class_weight={0: 2}).fit(*iris)
    with pytest.raises(ValueError, match="stratified or shuffled"):
        ECOCClassifier(cv=KFold(3)).fit(*iris)
    with pytest.raises(ValueError, match="one row for each of the 10 classes"):
        ECOCClassifier(code=[[1], [-1]]).fit(*load_digits(return_X_y=True))


@pytest.mark.parametrize(
    "name, least", [("letter", 0.86), ("satimage", 0.855), ("pendigits", 0.95)]
)
def test_default_accuracy(real, name, least):
    X, y, X_test, y_test = real.split(name)
    rival = make_pipeline(StandardScaler(), OneVsRestClassifier(LogisticRegression()))
    rival_loss = log_loss(y_test, rival.fit(X, y).predict_proba(X_test))
    scores = []
    for seed in range(3):
        model = make_pipeline(StandardScaler(), ECOCClassifier(random_state=seed))
        scores.append(model.fit(X, y).score(X_test, y_test))
        assert log_loss(y_test, model.predict_proba(X_test)) < rival_loss
    assert np.mean(scores) >= least


LEVELS = ["none", "low", "medium", "high"]


@pytest.mark.parametrize(
    "ordered",
    [
        lambda y: pd.Categorical(y, LEVELS, ordered=True),
        lambda y: pd.Series(pd.Categorical(y, LEVELS, ordered=True)),
        lambda y: pl.Series(y, dtype=pl.Enum(LEVELS)),
    ],
)
def test_ordinal_code_follows_the_declared_order(ordered):
    X, y = np.c_[:30], np.repeat(LEVELS[1:], 10)
    model = ECOCClassifier(code="ordinal", decoding="hamming").fit(X, ordered(y))
    assert_array_equal(model.classes_, ["high", "low", "medium"])
    assert_array_equal(model.code_, make_code("ordinal", 3)[[2, 0, 1]])
    assert_array_equal(model.predict(X), y)


@pytest.mark.parametrize("hold", [np.array, list, pd.Categorical, pl.Series])
def test_ordinal_code_does_not_order_text_by_the_alphabet(hold):
    X, y = np.c_[:30], np.repeat(LEVELS[1:], 10).tolist()
    model = ECOCClassifier(code="ordinal")
    with pytest.raises(ValueError, match="ordered=True"):
        model.fit(X, hold(y))
    assert model.fit(X[:20], hold(y[:20])).score(X[:20], y[:20]) == 1


def test_overlapping_classes_get_the_probabilities_of_a_logit():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 3))
    logits = np.log([0.5, 0.3, 0.12, 0.08]) + X @ rng.normal(0, 0.3, (3, 4))
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    p = ECOCClassifier().fit(X[:3000], y[:3000]).predict_proba(X[3000:])
    truth = np.exp(log_softmax(logits[3000:], axis=1))
    assert log_loss(y[3000:], p) < 1.01 * log_loss(y[3000:], truth)


def test_a_rare_one_of_two_classes_keeps_its_small_probabilities():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40_000, 1))
    y = 1.5 * X[:, 0] + rng.logistic(size=len(X)) > 5
    ours, logit = (
        log_loss(
            y[20_000:], model.fit(X[:20_000], y[:20_000]).predict_proba(X[20_000:])
        )
        for model in (ECOCClassifier(), NewtonLogit())
    )
    assert ours < 1.02 * logit


@pytest.mark.parametrize(
    "learner, n_features, options",
    [
        (DecisionTreeClassifier(), 6, {}),
        (DecisionTreeClassifier(), 6, {"class_weight": {0: 2, 1: 2, 2: 2}}),
        (KNeighborsClassifier(1), 6, {"decoding": "hamming"}),
        (SVC(C=100), 6, {"code_loss": "hinge"}),
        (NewtonLogit(), 150, {}),
        (FisherLDA(), 150, {"class_weight": {0: 5, 1: 5, 2: 5}}),
        (NewtonLogit(), 150, {"cv": 3}),
    ],
    ids=str,
)
def test_learners_that_know_their_rows_by_heart(learner, n_features, options):
    X, y = make_classification(
        2400, n_features, n_informative=4, n_classes=3, flip_y=0.2, random_state=0
    )
    model = ECOCClassifier(learner, random_state=0, **options).fit(X[:400], y[:400])
    confidence = model.predict_proba(X[400:]).max(axis=1).mean()
    assert abs(confidence - model.score(X[400:], y[400:])) < 0.07


def test_held_out_rows_change_only_the_temperature():
    auto, plain = (
        ECOCClassifier(KNeighborsClassifier(1), code="ovr", cv=cv).fit(X, y)
        for cv in ("auto", None)
    )
    assert_array_equal(auto.decision_function(X), plain.decision_function(X))
    assert auto.temperature_ > 1.5 * plain.temperature_


def test_held_out_rows_are_the_same_for_weights_as_for_copies():
    weight = np.arange(60) % 4
    rows = np.random.default_rng(0).permutation(np.arange(60).repeat(weight))
    weighted, repeated, in_sample = (
        ECOCClassifier(code="ovr", cv=cv).fit(*data).temperature_
        for cv, data in [
            ("auto", (X[:60], y[:60], weight)),
            ("auto", (X[rows], y[rows])),
            (None, (X[rows], y[rows])),
        ]
    )
    assert_allclose(weighted, repeated, rtol=1e-6)
    assert abs(weighted / in_sample - 1) > 0.01


def test_linear_learners_with_many_rows_are_fitted_once(spy):
    fits = spy(learners, "_fit_column")
    ECOCClassifier(LogisticRegression(), code="ovr").fit(X.repeat(3, 0), y.repeat(3))
    assert len(fits) == 5


def test_a_learner_that_needs_every_row():
    model = ECOCClassifier(KNeighborsClassifier(10), code="ovo")
    X, y = np.c_[:15], np.repeat([0, 1, 2], 5)
    with pytest.raises(ValueError, match="cv=None"):
        model.fit(X, y)
    assert len(model.set_params(cv=None).fit(X, y).estimators_) == 3


def test_folds_may_be_lists_masks_or_count_from_the_end():
    X, y = load_iris(return_X_y=True)
    even, odd = np.arange(0, 150, 2), np.arange(1, 150, 2)
    is_odd = np.arange(150) % 2 == 1
    plain, other = (
        ECOCClassifier(decoding="loss", cv=cv).fit(X, y).temperature_
        for cv in (
            [(even, odd), (odd, even)],
            [(~is_odd, list(odd)), (is_odd, even - 150)],
        )
    )
    assert_allclose(other, plain)


def test_a_learners_priors_by_label_are_refused():
    with pytest.raises(ValueError, match="priors names classes"):
        ECOCClassifier(FisherLDA(priors={0: 0.8, 1: 0.1, 2: 0.1})).fit(
            *load_iris(return_X_y=True)
        )
