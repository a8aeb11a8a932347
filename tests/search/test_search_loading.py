import pickle
import subprocess
import sys

import pytest

import sklearn_linear_book as book

WITHOUT_A_PRIVATE_NAME = """
import sklearn
import sklearn.model_selection

del sklearn.model_selection.{name}

import sklearn_linear_book as book

X, y = [[0.0], [1.0], [2.0], [3.0], [4.0], [5.0]], [0, 1, 0, 1, 0, 1]
logit = book.NewtonLogit(C=float("inf"))
for model in (book.FisherLDA(), book.LeastSquares(), book.ECOCClassifier(logit), logit):
    model.fit(X, y).predict(X)
book.summary(logit, X, y)
book.metrics.cost_scorer([[0, 1], [1, 0]])(logit, X, y)
assert "PathSearchCV" in dir(book)
print(sklearn.__version__)
try:
    from sklearn_linear_book import PathSearchCV
except ImportError as error:
    print(error)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["_validation._insert_error_scores", "_search.BaseSearchCV._get_scorers"]
)
def test_a_renamed_private_name_breaks_only_the_search(name):
    script = WITHOUT_A_PRIVATE_NAME.format(name=name)
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    version, message = printed.splitlines()
    assert message.startswith(f"PathSearchCV cannot run on scikit-learn {version},")
    assert name.rpartition(".")[2] in message
    assert "Upgrade sklearn-linear-book" in message


def test_the_search_is_a_public_name_like_any_other():
    names = {}
    exec("from sklearn_linear_book import *", names)
    assert names["PathSearchCV"] is book.search.PathSearchCV
    assert set(book.__all__) <= set(dir(book))
    assert pickle.loads(pickle.dumps(book.PathSearchCV)) is book.PathSearchCV
    with pytest.raises(AttributeError, match="no attribute 'PathSearch'"):
        _ = book.PathSearch
