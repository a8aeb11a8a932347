"""Output codes."""

from functools import partial

from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsOneClassifier, OutputCodeClassifier
from sklearn.preprocessing import StandardScaler

from sklearn_linear_book import ECOCClassifier, FisherLDA

from . import datasets
from .timing import Case, Group, Peer, fit_of


def _one_vs_one_peers(work):
    """`work` turns an estimator into the function to be timed."""
    rivals = [OneVsOneClassifier(LogisticRegression(), n_jobs=n) for n in (1, 2)]
    peers = [
        Peer(f"OneVsOneClassifier(n_jobs={rival.n_jobs})", work(rival), tunable=False)
        for rival in rivals
    ]
    peers[1].fit()  # starts its processes
    return peers


def one_vs_one():
    X, y = datasets.standardised("letter")
    train, _, test, _ = datasets.split("letter")
    test = StandardScaler().fit(train).transform(test)

    def fit_and_predict(model):
        return lambda: clone(model).fit(X, y).predict(test)

    ours = ECOCClassifier(code="ovo", decoding="hamming")
    return Case(fit_and_predict(ours), _one_vs_one_peers(fit_and_predict))


def learned_code(**options):
    X, y = datasets.standardised("letter")
    ours = fit_of(ECOCClassifier(random_state=0, **options), X, y)
    return Case(ours, _one_vs_one_peers(partial(fit_of, X=X, y=y)))


def over_lda():
    X, y = datasets.standardised("letter")
    options = {"code": "dense", "n_columns": 50, "decoding": "euclidean"}
    ours = ECOCClassifier(FisherLDA(), random_state=0, **options)
    rival = OutputCodeClassifier(
        LinearDiscriminantAnalysis(), code_size=50.5 / 26, random_state=0
    )
    peer = Peer("OutputCodeClassifier", fit_of(rival, X, y), tunable=False)
    return Case(fit_of(ours, X, y), [peer])


GROUPS = {
    "fixed-code": Group(
        {
            "One-vs-one, letter, fit and predict": one_vs_one,
            "50 columns over LDA, letter": over_lda,
        }
    ),
    "learned-code": Group(
        {
            "Default learned code, letter": learned_code,
            "Learned code with the hinge, letter": partial(
                learned_code, code_loss="hinge"
            ),
        }
    ),
}
