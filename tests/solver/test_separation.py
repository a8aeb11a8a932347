import itertools
import re
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import linprog
from scipy.special import expit
from sklearn.datasets import load_iris

from sklearn_linear_book import (
    GeneralizedLinearModel,
    NewtonLogit,
    SeparationWarning,
    SoftmaxMarginClassifier,
)
from sklearn_linear_book._solver.separation import check as separation_check
from sklearn_linear_book._solver.separation import search as separation

COMPLETE = np.c_[[0, 0, 0, 1, 1, 1]], [0, 0, 0, 1, 1, 1]
QUASI = np.c_[[0, 0, 0, 0, 1, 1, 1]], [0, 0, 1, 1, 1, 1, 1]
MODELS = [
    NewtonLogit(C=np.inf),
    NewtonLogit(C=np.inf, solver="cg"),
    *(
        GeneralizedLinearModel(family="binomial", link=k)
        for k in ("logit", "probit", "cloglog")
    ),
]


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("data, kind", [(COMPLETE, "Complete"), (QUASI, "Quasi")])
@pytest.mark.parametrize("unit, shift", [(1, 0), (1e-6, 0), (1e9, 0), (1, 1e6)])
def test_separation_is_reported_by_column(model, data, kind, unit, shift):
    x, y = data
    X = pd.DataFrame(
        {"noise": np.cos(np.arange(len(y)) * 4), "dose": x[:, 0] * unit + shift}
    )
    X = X if kind == "Complete" else X[["dose"]]
    with pytest.warns(SeparationWarning, match=rf"^{kind}.*\['dose'\]"):
        assert not model.fit(X, y).converged_


@pytest.mark.parametrize("data, odds_ratio", [(COMPLETE, 49), (QUASI, 7)])
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_firth_adds_a_half_to_each_cell(data, odds_ratio, container):
    x, y = data
    model = NewtonLogit(C=np.inf, firth=True)
    assert_allclose(model.fit(container(x), y).coef_, [[np.log(odds_ratio)]])
    twice = model.fit(container(np.hstack([x, 2 * x]) + 1e6), y).coef_
    assert_allclose(twice, np.log(odds_ratio) * np.array([[0.2, 0.4]]))


def test_firth_refuses_what_it_does_not_cover():
    with pytest.raises(ValueError, match="C=np.inf"):
        NewtonLogit(firth=True).fit(*QUASI)
    with pytest.raises(ValueError, match="got 3 classes"):
        NewtonLogit(C=np.inf, firth=True).fit(*load_iris(return_X_y=True))


def is_separated(X, y):
    """By the plain linear program over every row and class."""
    X, classes = np.column_stack([X, np.ones(len(X))]), np.eye(y.max() + 1)
    A = np.array(
        [np.kron(x, classes[k] - e) for x, k in zip(X, y, strict=True) for e in classes]
    )
    return linprog(-A.sum(axis=0), -A, np.zeros(len(A)), bounds=(-1, 1)).fun < -1e-7


@pytest.mark.parametrize("seed", range(120))
def test_verdict_equals_the_plain_linear_program(seed):
    rng = np.random.default_rng(seed)
    n, K = rng.integers(12, 120), rng.integers(2, 5)
    X = np.column_stack([rng.normal(size=(n, 2)), np.eye(4)[rng.integers(4, size=n)]])
    scores = X @ rng.normal(size=(6, K)) * rng.choice([0.2, 1, 4])
    y = np.unique(
        (scores + rng.gumbel(size=(n, K))).argmax(axis=1), return_inverse=True
    )[1]
    y[:2] = 0, 1
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", SeparationWarning)
        model = NewtonLogit(C=np.inf).fit(X, y)
    assert bool(caught) == (not model.converged_) == is_separated(X, y)


def bounded_problem(seed):
    """Small levels, of which some lack events; any mix of bounds and penalties."""
    rng = np.random.default_rng(seed)
    kind = ("logit", "poisson", "probit", "multinomial")[seed % 4]
    n, K = rng.integers(12, 60), 3 if kind == "multinomial" else 2
    levels = np.eye(4)[rng.integers(4, size=n)][:, rng.integers(2) :]
    X = np.column_stack([rng.normal(size=(n, 2)), levels])
    p = X.shape[1]
    scores = X @ rng.normal(size=(p, K)) * rng.choice([0.3, 1, 3])
    y = (scores + rng.gumbel(size=(n, K))).argmax(axis=1)
    y[:K] = np.arange(K)
    y *= rng.integers(1, 4, n) if kind == "poisson" else 1
    ranges = [(0, np.inf), (-np.inf, 0), (-np.inf, np.inf), (-1, 2), (0.5, np.inf)]
    shares = np.eye(5)[0] if rng.random() < 0.4 else [0.3, 0.3, 0.2, 0.1, 0.1]
    options = {"bounds": tuple(rng.choice(ranges, p, p=shares).T), "alpha": 0}
    if rng.random() < 0.3:
        factor = 1.0 * (rng.random(p) < 0.3)
        options |= {
            "alpha": 1,
            "l1_ratio": rng.choice([0, 1]),
            "penalty_factor": factor,
        }
    if kind == "poisson":
        return GeneralizedLinearModel(family=kind, **options), X, y
    if kind == "probit":
        return GeneralizedLinearModel(family="binomial", link=kind, **options), X, y
    return NewtonLogit(**options), X, y


def is_separated_within_bounds(model, X, y):
    """By a linear program over the directions that cost nothing and meet no bound."""
    is_free = model.penalty_factor == 0 if model.alpha else True
    lower, upper = (np.append(np.isinf(side) & is_free, 1.0) for side in model.bounds)
    X, level = np.column_stack([X, np.ones(len(X))]), None
    if getattr(model, "family", None) == "poisson":
        A, level = -X[y == 0], X[y > 0]
    elif y.max() == 1:
        A = X * (2 * y - 1)[:, None]
    else:
        classes, lower, upper = np.eye(3), lower.repeat(3), upper.repeat(3)
        pairs = zip(X, classes[y], strict=True)
        A = np.array([np.kron(x, own - other) for x, own in pairs for other in classes])
    zeros = None if level is None else np.zeros(len(level))
    box = np.column_stack([-lower, upper])
    return linprog(-A.sum(axis=0), -A, np.zeros(len(A)), level, zeros, box).fun < -1e-7


@pytest.mark.parametrize(
    "seeds", [range(24), pytest.param(range(24, 400), marks=pytest.mark.slow)], ids=str
)
def test_verdict_within_bounds_equals_the_linear_program(seeds):
    verdicts = set()
    for seed in seeds:
        model, X, y = bounded_problem(seed)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", SeparationWarning)
            model.fit(sparse.csr_array(X) if seed % 5 == 0 else X, y)
        is_named = any("separation: the columns" in str(w.message) for w in caught)
        expected = is_separated_within_bounds(model, X, y)
        assert is_named == bool(caught) == (not model.converged_) == expected, seed
        verdicts.add(expected)
    assert verdicts == {False, True}


def test_levels_on_their_bound_separate_through_the_intercept():
    X, y = np.repeat(np.eye(3), 4, axis=0), [0] * 8 + [2, 0, 1, 1]
    model = GeneralizedLinearModel(family="poisson", bounds=(0, None))
    with pytest.warns(SeparationWarning, match="Quasi.*x2"):
        assert not model.fit(X, y).converged_
    assert model.set_params(bounds=(0, 5)).fit(X, y).converged_


def test_one_separable_class():
    with pytest.warns(SeparationWarning, match="Quasi.*petal"):
        NewtonLogit(C=np.inf).fit(*load_iris(return_X_y=True, as_frame=True))


@pytest.mark.parametrize("solver", ["auto", "cg"])
@pytest.mark.slow
def test_rare_category_among_many_confident_rows(solver):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100_000, 20))
    y = rng.random(len(X)) < expit(30 * X[:, 0])
    model = NewtonLogit(C=np.inf, solver=solver)
    assert model.fit(X, y).converged_
    X[:, 7] = np.isin(np.arange(len(X)), np.flatnonzero(y & (X[:, 0] < 0.05))[:3])
    with pytest.warns(SeparationWarning, match=r"\['x7'\]"):
        model.fit(X, y)


def test_wide_data_is_separated():
    X = np.random.default_rng(0).normal(size=(20, 5000))
    with pytest.warns(SeparationWarning, match="Complete"):
        NewtonLogit(C=np.inf).fit(X, np.arange(20) % 2)


def test_category_of_zero_counts():
    with pytest.warns(SeparationWarning, match="x0"):
        GeneralizedLinearModel(family="poisson").fit([[0], [0], [1], [1]], [2, 3, 0, 0])


def hard_case(name):
    """Simulated sets on which a linear program runs for minutes, or fails."""
    path = Path(__file__).parent / f"separation_{name}.csv.gz"
    table = np.loadtxt(path, delimiter=",", skiprows=1)
    return np.ascontiguousarray(table[:, :-1]), table[:, -1].astype(int)


@pytest.mark.parametrize("name", ["slow", "fails"])
def test_sets_that_defeat_a_linear_program(name):
    X, y = hard_case(name)
    with pytest.warns(SeparationWarning, match="separation: the columns"):
        model = NewtonLogit(C=np.inf).fit(X, y)
    assert model.score(X, y) >= NewtonLogit().fit(X, y).score(X, y)


@pytest.mark.slow
def test_levels_without_an_event_are_named():
    rng, n = np.random.default_rng(0), 20_000
    share = 1 / np.arange(1, 3001)
    level = rng.choice(3000, n, p=share / share.sum())
    levels = sparse.eye_array(3000, format="csr")[level]
    X, y = sparse.hstack([levels, rng.normal(size=(n, 5))]), rng.poisson(0.1, n)
    with pytest.warns(SeparationWarning, match="Quasi") as caught:
        model = GeneralizedLinearModel(family="poisson").fit(X, y)
    named = [int(j) for j in re.findall(r"'x(\d+)'", str(caught[0].message))]
    events = np.bincount(level, y, 3000)
    assert len(named) > 5
    assert not events[named].any()
    assert model.predict(X)[events[level] == 0].max() < 1e-6


def test_many_levels_and_classes():
    rng = np.random.default_rng(0)
    X = sparse.eye_array(300, format="csr")[rng.integers(300, size=5000)]
    y = rng.integers(10, size=5000)
    with pytest.warns(SeparationWarning, match="Quasi"):
        model = NewtonLogit(C=np.inf).fit(X, y)
    counts = X.T @ np.eye(10)[y]
    shares = counts / counts.sum(axis=1, keepdims=True)
    assert_allclose(model.predict_proba(np.eye(300)), shares, atol=1e-4)


def fail_with(error):
    def fail(*arguments, **options):
        raise error

    return fail


@pytest.mark.parametrize(
    "owner, name, value, reason",
    [
        (separation_check, "_LEAST_WORK", -1e18, "too much work"),
        (
            separation,
            "support",
            fail_with(np.linalg.LinAlgError("singular")),
            "singular",
        ),
        (separation, "support", fail_with(MemoryError()), "out of memory"),
    ],
)
def test_a_check_that_gives_up_keeps_the_model(owner, name, value, reason, monkeypatch):
    X, y = load_iris(return_X_y=True)
    monkeypatch.setattr(owner, name, value)
    with pytest.warns(SeparationWarning, match=f"gave up: .*{reason}"):
        model = NewtonLogit(C=np.inf).fit(X, y)
    assert not model.converged_
    assert model.score(X, y) >= NewtonLogit().fit(X, y).score(X, y)


def test_the_verdict_does_not_depend_on_the_clock(monkeypatch):
    hours = itertools.count(step=3600.0)
    for name in ("monotonic", "perf_counter", "process_time"):
        clock = getattr(time, name)
        for module in [time, *our_modules()]:
            if getattr(module, name, None) is clock:
                monkeypatch.setattr(module, name, lambda: next(hours))
    with pytest.warns(SeparationWarning, match="Quasi.*petal"):
        NewtonLogit(C=np.inf).fit(*load_iris(return_X_y=True, as_frame=True))


def our_modules():
    return [m for name, m in sys.modules.items() if "sklearn_linear_book" in name]


def test_a_small_gap_does_not_excuse_a_check_that_gave_up(monkeypatch):
    X, y = np.repeat(np.eye(3), 4, axis=0), [0] * 8 + [2, 0, 1, 1]
    monkeypatch.setattr(separation_check, "find_separation", fail_with(MemoryError()))
    with pytest.warns(SeparationWarning, match="gave up"):
        model = GeneralizedLinearModel(family="poisson", bounds=(0, None)).fit(X, y)
    assert not model.converged_


def test_a_reference_level_without_events_among_thousands():
    level = np.repeat(np.arange(4100), 6)
    y = np.tile([0, 1, 0, 1, 1, 0], 4100)
    noise = np.random.default_rng(0).normal(size=(len(y), 2))
    X = sparse.hstack(
        [noise, sparse.eye_array(4100, format="csr")[level][:, 1:]], "csr"
    )
    assert NewtonLogit(C=np.inf).fit(X, y).converged_
    with pytest.warns(SeparationWarning, match="predicted perfectly"):
        assert not NewtonLogit(C=np.inf).fit(X, y * (level > 0)).converged_


@pytest.mark.parametrize(
    "model, fix",
    [
        (SoftmaxMarginClassifier(penalty_factor=[1, 1, 0, 1]), "penalise every column"),
        (NewtonLogit(C=np.inf, penalty_factor=[1, 1, 1, 2]), "use a finite C"),
    ],
    ids=repr,
)
def test_the_advice_on_separation_fits_the_penalty(model, fix):
    X, y = load_iris(return_X_y=True)
    with pytest.warns(SeparationWarning, match=fix):
        assert model.fit(X, y == 0).n_iter_ < 100
