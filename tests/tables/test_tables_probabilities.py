"""Held-out probabilities at the defaults, on every real table that has classes."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

import sklearn_linear_book as book
from tests.support.real_tables import fits_of


def test_these_are_all_the_classifiers_with_probabilities():
    names = {
        name for name in book.__all__ if hasattr(getattr(book, name), "predict_proba")
    }
    assert names - {"PathSearchCV"} == {
        "NewtonLogit",
        "OrdinalLogit",
        "FisherLDA",
        "ECOCClassifier",
        "RescaledClassifier",
    }


@pytest.mark.filterwarnings(
    "ignore::sklearn_linear_book.exceptions.SingularScatterWarning"
)
@pytest.mark.filterwarnings("ignore:Variables are collinear")
@fits_of("binomial", "multinomial")
def test_probabilities_are_no_worse_than_the_logit_or_the_shares(real, fit):
    X, y = real.table(fit["table"], fit["target"])
    X, new_X, y, new_y = train_test_split(
        X, y, test_size=0.5, stratify=y, random_state=0
    )
    encoder = real.one_hot_encoder(handle_unknown="ignore").fit(X)
    X, new_X = encoder.transform(X), encoder.transform(new_X)
    shares = np.unique(y, return_counts=True)[1] / len(y)

    def probabilities(model):
        return model.fit(X, y).predict_proba(new_X)

    of_shares = log_loss(new_y, np.tile(shares, (len(new_y), 1)))
    bound = 1.1 * max(of_shares, log_loss(new_y, probabilities(book.NewtonLogit())))
    assert log_loss(new_y, probabilities(book.ECOCClassifier(random_state=0))) <= bound

    # These are for even shares, so Bayes' rule takes them back to the table's own.
    joint = probabilities(book.RescaledClassifier()) * shares
    assert log_loss(new_y, joint / joint.sum(axis=1, keepdims=True)) <= bound

    # Dummies and long tails are far from Gaussian, and can make any discriminant too
    # sure. Ours may then fail only as the textbook's does.
    if (of_lda := log_loss(new_y, probabilities(book.FisherLDA()))) > bound:
        if sparse.issparse(X):
            X, new_X = X.toarray(), new_X.toarray()
        peer = probabilities(LinearDiscriminantAnalysis())
        assert of_lda <= 1.01 * log_loss(new_y, peer)


@fits_of("ordinal")
@pytest.mark.filterwarnings("ignore::sklearn_linear_book.UnseenLevelWarning")
def test_a_standardised_ordinal_model_is_no_worse_than_the_logit_or_shares(real, fit):
    """In raw units, a ridge of 1 can be too weak for a nearly separated table."""
    X, y = real.table(fit["table"], fit["target"])
    X, new_X, y, new_y = train_test_split(
        X, y, test_size=0.5, stratify=y, random_state=0
    )
    labels, counts = np.unique(y, return_counts=True)
    of_shares = log_loss(new_y, np.tile(counts / len(y), (len(new_y), 1)))
    ordinal = book.OrdinalLogit(order=labels, standardize=True)
    of_ordinal, of_logit = (
        log_loss(new_y, model.fit(X, y).predict_proba(new_X))
        for model in (ordinal, book.NewtonLogit())
    )
    assert of_ordinal <= 1.1 * max(of_shares, of_logit)
