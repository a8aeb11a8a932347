"""On real tables as they come, a search is never clearly worse than none."""

import pytest
from sklearn.base import is_classifier
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline

import sklearn_linear_book as book

MODELS = {
    "gaussian": book.LeastSquares,
    "poisson": lambda **penalty: book.GeneralizedLinearModel(
        family="poisson", **penalty
    ),
    "binomial": book.NewtonLogit,
    "multinomial": book.NewtonLogit,
}

# Hasty targets are often separated, or have a class that is rarer than the folds.
pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore:The least populated class"
)


def shortfall(real, model, X, y):
    """In accuracy, R2 or D2, on the same folds."""
    encoder = real.one_hot_encoder(handle_unknown="ignore")
    kind = StratifiedKFold if is_classifier(model) else KFold
    pipeline, cv = make_pipeline(encoder, model), kind(3, shuffle=True, random_state=0)
    search = book.PathSearchCV(pipeline, cv=cv, refit=False, error_score="raise")
    return cross_val_score(pipeline, X, y, cv=cv).mean() - search.fit(X, y).best_score_


@pytest.mark.parametrize("family", MODELS)
@pytest.mark.parametrize(
    ("l1_ratio", "stride"), [(0, 8), (1, 24)], ids=["ridge", "lasso"]
)
def test_tables(real, family, l1_ratio, stride):
    """Every few fits, since all of them would take too long."""
    fits = [fit for fit in real.table_fits() if fit["family"] == family][::stride]
    model = MODELS[family](l1_ratio=l1_ratio)
    shortfalls = {
        name: shortfall(real, model, *real.table(*name))
        for name in ((fit["table"], fit["target"]) for fit in fits)
    }
    assert len(shortfalls) > 2
    assert not {name: gap for name, gap in shortfalls.items() if not gap < 0.02}


@pytest.mark.parametrize("name", ["german", "adult"])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_credit_and_census(real, name, l1_ratio):
    X, y = (part[:8000] for part in real.frame(name))
    assert shortfall(real, book.NewtonLogit(l1_ratio=l1_ratio), X, y) < 0.005
