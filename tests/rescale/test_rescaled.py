import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from imblearn import FunctionSampler
from imblearn import pipeline as imblearn_pipeline
from imblearn.combine import SMOTEENN
from imblearn.over_sampling import SMOTE, SMOTENC
from imblearn.under_sampling import (
    ClusterCentroids,
    InstanceHardnessThreshold,
    RandomUnderSampler,
    TomekLinks,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import load_iris
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import (
    BaggingClassifier,
    RandomForestClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    StratifiedKFold,
    TunedThresholdClassifierCV,
    cross_val_predict,
    cross_val_score,
)
from sklearn.naive_bayes import BernoulliNB, ComplementNB, GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from sklearn_linear_book import (
    ECOCClassifier,
    FisherLDA,
    NewtonLogit,
    RescaledClassifier,
)
from sklearn_linear_book._rescale import sampling
from sklearn_linear_book.metrics import cost_scorer
from sklearn_linear_book.rescaled import STRATEGIES


def gaussians(shares, n_rows=2000, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.choice(len(shares), n_rows, p=shares)
    return rng.normal(size=(n_rows, 3)) + 2 * np.eye(3)[y], y


X, y = gaussians([0.9, 0.1], 500)
ODDS = np.exp(NewtonLogit().fit(X, y).decision_function(X))
USELESS = np.ones((50, 1)), np.repeat([0, 1], [45, 5])


def test_threshold_moving_is_the_textbook_rule():
    model = RescaledClassifier().fit(X, y)
    assert_array_equal(model.predict(X), y.sum() / (1 - y).sum() < ODDS)
    assert_allclose(model.threshold_, y.mean())
    p = model.predict_proba(X)
    assert_allclose(p[:, 1] / p[:, 0], ODDS * (1 - y).sum() / y.sum())


def test_costs_follow_the_labels_and_leave_probabilities_alone():
    labels = np.where(y, "default", "paid")  # the rare class sorts first
    names = ["paid", "default"]
    costs = pd.DataFrame([[0, 1], [5, 0]], index=names, columns=names)
    model = RescaledClassifier(cost_matrix=costs).fit(X, labels)
    assert_array_equal(model.predict(X) == "default", ODDS * 5 > 1)
    assert_allclose(model.predict_proba(X)[:, 0], ODDS / (1 + ODDS))
    assert_allclose(model.threshold_, 5 / 6)
    prior = {"paid": 0.25, "default": 0.75}
    p = RescaledClassifier(target_prior=prior).fit(X, labels).predict_proba(X)
    assert_allclose(p[:, 0] / p[:, 1], ODDS * 3 * (1 - y).sum() / y.sum())


def test_expected_costs_for_three_classes():
    costs = [[0, 1, 1], [1, 0, 1], [10, 10, 0]]
    model = RescaledClassifier(cost_matrix=costs)
    model.fit(np.zeros((10, 1)), [0] * 6 + [1] * 3 + [2])
    assert_allclose(model.expected_cost([[0]]), [[1.3, 1.6, 0.9]])
    assert model.predict([[0]]) == 2


@pytest.mark.parametrize(
    "strategy", [*STRATEGIES, RandomUnderSampler(), SMOTE(k_neighbors=2)]
)
@pytest.mark.parametrize("weights, share", [(None, 0.1), ((1, 3), 0.25)])
def test_training_prior_is_restored(strategy, weights, share):
    weight = weights and np.repeat(weights, [45, 5])
    model = RescaledClassifier(strategy=strategy, target_prior="train", random_state=0)
    assert_allclose(model.fit(*USELESS, weight).predict_proba([[1]])[0, 1], share)


@pytest.mark.parametrize(
    "inner",
    [
        NewtonLogit(class_weight="balanced"),
        LogisticRegression(class_weight={1: 4}, tol=1e-10),
        LogisticRegression(class_weight="balanced", tol=1e-10),
        DecisionTreeClassifier(class_weight="balanced"),
        RandomForestClassifier(3, bootstrap=False, class_weight="balanced"),
        make_pipeline(StandardScaler(), NewtonLogit(class_weight={0: 7})),
        GridSearchCV(NewtonLogit(), {"class_weight": ["balanced"]}, cv=2),
        FisherLDA(priors=[0.3, 0.7]),
        RescaledClassifier(),
    ],
    ids=repr,
)
@pytest.mark.parametrize("strategy", ["threshold", "reweight", "undersample"])
def test_nothing_is_corrected_twice(inner, strategy):
    model = RescaledClassifier(inner, strategy=strategy, target_prior="train")
    assert_allclose(model.fit(*USELESS).predict_proba([[1]]), [[0.9, 0.1]], atol=1e-6)


@pytest.mark.parametrize("train_prior", [None, [0.5, 0.5]])
def test_hidden_resampling_is_measured_or_stated(train_prior):
    inner = imblearn_pipeline.make_pipeline(RandomUnderSampler(), NewtonLogit())
    model = RescaledClassifier(inner, train_prior=train_prior, target_prior="train")
    assert_allclose(model.fit(*USELESS).predict_proba([[1]]), [[0.9, 0.1]])


def test_the_shares_of_a_frozen_step_are_not_guessed():
    frozen = FrozenEstimator(NewtonLogit(class_weight="balanced").fit(*USELESS))
    with pytest.raises(ValueError, match="train_prior"):
        RescaledClassifier(make_pipeline(frozen)).fit(*USELESS)


@pytest.mark.parametrize(
    "inner",
    [
        ComplementNB(),
        VotingClassifier([("logit", NewtonLogit())], voting="soft"),
        StackingClassifier([("logit", NewtonLogit())], cv=2),
    ],
)
def test_other_learners_keep_the_training_prior(inner):
    model = RescaledClassifier(inner, strategy="reweight", target_prior="train")
    assert_allclose(model.fit(*USELESS).predict_proba([[1]]), [[0.9, 0.1]], atol=1e-3)


def test_routed_weights_must_be_the_ones_that_are_counted():
    with sklearn.config_context(enable_metadata_routing=True):
        inner = make_pipeline(NewtonLogit().set_fit_request(sample_weight=False))
        with pytest.raises(ValueError, match="declines sample_weight"):
            RescaledClassifier(inner, strategy="reweight").fit(X, y)
        with pytest.raises(ValueError, match="'other'"):
            inner = NewtonLogit().set_fit_request(sample_weight="other")
            RescaledClassifier(inner).fit(X, y, other=1 + y)


def test_lists_of_words():
    documents = [["a", "b"], ["a"], ["c", "d", "e"], ["c"]]
    inner = make_pipeline(CountVectorizer(analyzer=list), NewtonLogit())
    model = RescaledClassifier(inner, strategy="oversample").fit(
        documents, [0, 0, 1, 1]
    )
    assert model.predict(documents).tolist() == [0, 0, 1, 1]


def test_frozen_estimator_changes_the_rule_only():
    frozen = FrozenEstimator(NewtonLogit().fit(X, y))
    model = RescaledClassifier(frozen, train_prior={0: 0.8, 1: 0.2}).fit(X[:1], y[:1])
    assert_array_equal(model.predict(X), ODDS > 0.25)
    with pytest.raises(ValueError, match="train_prior"):
        RescaledClassifier(frozen).fit(X, y)


@pytest.mark.parametrize("prior", ["uniform", [1, 0]])
def test_certain_probabilities_give_no_nan(prior):
    model = RescaledClassifier(DecisionTreeClassifier(), target_prior=prior).fit(X, y)
    expected = np.eye(2)[y] if prior == "uniform" else np.tile(prior, (len(y), 1))
    assert_array_equal(model.predict_proba(X), expected)
    assert np.isfinite(model.decision_function(X)).all()


@pytest.mark.parametrize("strategy", ["smote", "combined"])
@pytest.mark.parametrize("n_rare", [1, 2, 5])
def test_smote_with_a_small_class(strategy, n_rare):
    labels = np.where(np.arange(40) < n_rare, "rare", "usual")
    model = RescaledClassifier(strategy=strategy, random_state=0)
    if n_rare == 1:
        with pytest.raises(ValueError, match="'rare'"):
            model.fit(X[:40], labels)
    else:
        assert_allclose(model.fit(X[:40], labels).fitted_prior_, [0.5, 0.5])


@pytest.mark.parametrize("strategy", [*STRATEGIES, SMOTE()], ids=str)
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_integer_frames_equal_float_arrays(strategy, frame):
    whole = (3 * X).astype(int)
    table = frame(dict(zip("abc", whole.T, strict=True)))
    select = make_column_transformer(("passthrough", list("abc")))
    options = {"strategy": strategy, "n_estimators": 2, "random_state": 0}
    model = RescaledClassifier(make_pipeline(select, NewtonLogit()), **options)
    expected = RescaledClassifier(**options).fit(1.0 * whole, y).predict_proba(whole)
    assert_allclose(model.fit(table, y).predict_proba(table), expected, atol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("make", [make_pipeline, imblearn_pipeline.make_pipeline])
def test_search_over_strategies_by_cost(make):
    costs = np.array([[0, 1], [5, 0]])
    pipeline = make(
        StandardScaler(), RescaledClassifier(cost_matrix=costs, random_state=0)
    )
    grid = {"rescaledclassifier__strategy": list(STRATEGIES)}
    search = GridSearchCV(pipeline, grid, scoring=cost_scorer(costs), cv=2).fit(X, y)
    predicted = cross_val_predict(search.best_estimator_, X, y, cv=2)
    assert_allclose(search.best_score_, -costs[y, predicted].mean())


def test_cost_scorer_counts_weights():
    model = DummyClassifier().fit(*USELESS)
    weight = np.repeat([1, 3], [45, 5])
    assert cost_scorer([[0, 1], [4, 0]])(model, *USELESS, sample_weight=weight) == -1


@pytest.mark.parametrize(
    "options, message",
    [
        ({"estimator": LinearSVC()}, r"CalibratedClassifierCV\(LinearSVC"),
        ({"target_prior": [0.5, 0.6, -0.1]}, "target_prior has a negative"),
        ({"target_prior": [0.5, 0.6, 0.1]}, "target_prior must sum to one"),
        ({"train_prior": {0: 0.5, 1: 0.2, "2": 0.3}}, "train_prior has the label '2'"),
        ({"target_prior": {0: 0.5, 1: 0.5}}, r"lacks or repeats \[2\]"),
        ({"cost_matrix": [[0, 1], [1, 0]]}, r"cost_matrix has shape \(2, 2\)"),
        ({"strategy": SMOTEENN(), "estimator": GaussianNB()}, "which rows it kept"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        RescaledClassifier(**options).fit(*load_iris(return_X_y=True), np.full(150, 2))


@pytest.mark.parametrize("strategy", sorted(set(STRATEGIES) - {"smote", "combined"}))
def test_mammography_probabilities_keep_the_true_rate(real, strategy):
    X, y = real.frame("mammography")
    model = RescaledClassifier(strategy=strategy, target_prior="train", random_state=0)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    p = cross_val_predict(model, X, y, cv=folds, method="predict_proba")
    assert abs(p[:, 1].mean() / y.mean() - 1) < 0.25


def test_german_costs(real):
    X, y = real.frame("german")
    X = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(),
    ).fit_transform(X)
    costs = [[0, 5], [1, 0]]  # "bad" sorts first
    plain, ours, tuned = (
        -cross_val_score(model, X, y, scoring=cost_scorer(costs)).mean()
        for model in (
            NewtonLogit(),
            RescaledClassifier(cost_matrix=costs),
            TunedThresholdClassifierCV(NewtonLogit(), scoring=cost_scorer(costs)),
        )
    )
    assert ours < plain - 0.2
    assert ours < tuned + 0.02


class Recorder(DummyClassifier):
    def fit(self, X, y):
        self.X_, self.y_ = X, y
        return super().fit(X, y)


def rare_class(n=400):
    rng = np.random.default_rng(0)
    y = np.arange(n) % 10 == 0
    return rng.normal(size=(n, 3)), y


@pytest.mark.parametrize(
    "inner",
    [
        BaggingClassifier(BernoulliNB(fit_prior=False), 3),
        BaggingClassifier(NewtonLogit(class_weight="balanced"), 3),
        CalibratedClassifierCV(
            NewtonLogit(class_weight="balanced"), method="temperature"
        ),
        NewtonLogit(fit_intercept=False),
    ],
    ids=repr,
)
def test_shares_that_the_probabilities_contradict(inner):
    X, y = rare_class(2000)
    model = RescaledClassifier(inner, target_prior="train", random_state=0)
    assert_allclose(model.fit(X, y).predict_proba(X)[:, 1].mean(), 0.1, atol=0.01)


@pytest.mark.parametrize("container", [np.array, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    "sampler",
    [
        imblearn_pipeline.make_pipeline(
            SMOTE(sampling_strategy=0.5), RandomUnderSampler()
        ),
        SMOTENC([0]),
        ClusterCentroids(),
    ],
    ids=repr,
)
def test_new_rows_of_integers_are_not_cut(sampler, container):
    X, y = rare_class()
    model = RescaledClassifier(Recorder(), strategy=sampler, random_state=0)
    whole, exact = (
        np.asarray(
            model.fit(container((3 * X).astype(int).astype(kind)), y).estimator_.X_
        )
        for kind in (int, float)
    )
    assert (exact % 1).any()
    assert_allclose(whole, exact)


@pytest.mark.parametrize("labels", [["no", "yes"], [-1, 1], [1, 2]])
@pytest.mark.parametrize("by_label", [False, True])
def test_instance_hardness_with_any_labels(labels, by_label):
    X, y = rare_class()
    inner = LogisticRegression()
    expected = InstanceHardnessThreshold(estimator=inner, random_state=0)
    sampler = InstanceHardnessThreshold(estimator=inner, random_state=0)
    if by_label:
        sampler.set_params(sampling_strategy={labels[0]: 40})
    model = RescaledClassifier(Recorder(), strategy=sampler)
    model.fit(X, np.array(labels)[1 * y])
    assert_array_equal(model.estimator_.X_, expected.fit_resample(X, 1 * y)[0])


@pytest.mark.parametrize("columns", [["town"], [1], "auto"])
def test_smotenc_on_polars_equals_that_on_pandas(columns):
    X, y = rare_class()
    data = {"age": X[:, 0], "town": np.where(X[:, 1] > 0, "a", "b"), "size": X[:, 2]}
    model = RescaledClassifier(Recorder(), strategy=SMOTENC(columns, random_state=0))
    expected = model.fit(
        pd.DataFrame(data).astype({"town": "category"}), y
    ).estimator_.X_
    frame = pl.DataFrame(data).cast({"town": pl.Categorical})
    seen = model.fit(frame, y).estimator_.X_
    assert seen.schema == frame.schema
    assert seen.to_dict(as_series=False) == expected.to_dict("list")


def test_combined_equals_smote_then_tomek_links_in_short_searches(monkeypatch):
    X, y = rare_class(4000)
    grown = RescaledClassifier(Recorder(), strategy="smote", random_state=0).fit(X, y)
    expected, _ = TomekLinks(sampling_strategy="all").fit_resample(
        grown.estimator_.X_, grown.estimator_.y_
    )
    monkeypatch.setattr(sampling, "_SEARCH_WORK", 1)
    model = RescaledClassifier(Recorder(), strategy="combined", random_state=0)
    assert len(expected) < len(grown.estimator_.y_)
    assert_array_equal(model.fit(X, y).estimator_.X_, expected)


def test_last_step_that_declines_weights_is_refused():
    with sklearn.config_context(enable_metadata_routing=True):
        inner = make_pipeline(LogisticRegression().set_fit_request(sample_weight=False))
        with pytest.raises(ValueError, match="declines sample_weight"):
            RescaledClassifier(inner, strategy="reweight").fit(*rare_class())


@pytest.mark.parametrize(
    "sampler",
    [
        SMOTENC(["shop"], random_state=0),
        FunctionSampler(func=lambda X, y: (X[::2], y[::2]), validate=False),
    ],
)
def test_integer_columns_without_new_values_keep_their_type(sampler):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"shop": rng.integers(9, size=600), "x": rng.normal(size=600)})
    y = X.shop.isin([2, 6])
    encoder = (OneHotEncoder(), make_column_selector(dtype_include="int64"))
    inner = make_pipeline(make_column_transformer(encoder), NewtonLogit())
    assert RescaledClassifier(inner, strategy=sampler).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("strategy", ["threshold", "smote"])
@pytest.mark.parametrize("library", ["pandas", "categorical", "polars"])
@pytest.mark.parametrize("order", [["low", "medium", "high"], ["a", "b", "c"]])
@pytest.mark.slow
def test_the_order_of_a_categorical_y_reaches_the_estimator(order, library, strategy):
    X, labels = np.arange(30.0)[:, None], np.repeat(order, [12, 10, 8])
    y = {
        "pandas": pd.Series(pd.Categorical(labels, order, ordered=True)),
        "categorical": pd.Categorical(labels, order, ordered=True),
        "polars": pl.Series(labels, dtype=pl.Enum(order)),
    }[library]
    model = RescaledClassifier(ECOCClassifier(code="ordinal"), strategy=strategy)
    code = model.fit(X, y).estimator_.code_
    assert_array_equal(code, np.array([[-1, -1], [1, -1], [1, 1]])[np.argsort(order)])


@pytest.mark.parametrize("strategy", ["smote", "combined", SMOTE()], ids=str)
@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.csc_matrix])
def test_entries_stored_in_parts_count_as_their_sums(layout, strategy):
    clean = layout(X)
    part = np.random.default_rng(0).normal(size=clean.nnz)
    parts = np.column_stack([clean.data - part, part]).ravel()
    untidy = layout((parts, clean.indices.repeat(2), 2 * clean.indptr), shape=X.shape)
    model = RescaledClassifier(strategy=strategy, random_state=0)
    assert_allclose(
        model.fit(untidy, y).predict_proba(X), model.fit(clean, y).predict_proba(X)
    )
    assert untidy.nnz == 2 * clean.nnz
