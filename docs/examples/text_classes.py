"""
Text with many classes: a sparse logit, the SVM and a learned code
==================================================================

Simulated support tickets go to one of eight teams. Each team has a few words of its
own, among 1,000 that say nothing. Three models are tuned on the same folds.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import Pipeline

from sklearn_linear_book import (
    CrammerSingerSVM,
    ECOCClassifier,
    FisherLDA,
    NewtonLogit,
    PathSearchCV,
)
from sklearn_linear_book.inference import largest_weights
from sklearn_linear_book.plot import CodeMatrixDisplay, ProjectionDisplay

TEAMS = {
    "accounts": "password login locked username",
    "billing": "invoice charged refund card",
    "delivery": "parcel late courier tracking",
    "hardware": "screen battery broken charger",
    "network": "router signal offline slow",
    "privacy": "consent erase personal cookies",
    "returns": "exchange size refund parcel",
    "software": "crash update install slow",
}
rng = np.random.default_rng(0)
filler = [f"word{j}" for j in range(1000)]
frequency = 1 / np.arange(1, len(filler) + 1)  # Zipf's law
keywords = " ".join(TEAMS.values()).split()


def ticket(team):
    own = rng.choice(TEAMS[team].split(), 1 + rng.poisson(1.5))
    others = rng.choice(filler, 20, p=frequency / frequency.sum())
    return " ".join([*own, rng.choice(keywords), *others])


teams = rng.choice(list(TEAMS), 2000)
train, test, y, y_test = train_test_split(
    list(map(ticket, teams)), teams, random_state=0
)

# %%
# Search
# ------
# The vectorizer is inside the search, so it never sees a held-out ticket. It is fitted
# once for each fold, and so are the code's learners. No probabilities are needed, so
# ``cv=None`` spares the code the fits that would calibrate them.

candidates = {
    "lasso logit": (NewtonLogit(l1_ratio=1, tol=1e-5), [0.3, 3, 30]),
    "SVM": (CrammerSingerSVM(random_state=0), [0.01, 0.1, 1]),
    "learned code": (ECOCClassifier(cv=None, random_state=0), [1, 10, 100]),
}
searches = {}
for name, (model, grid) in candidates.items():
    pipeline = Pipeline([("words", TfidfVectorizer()), ("model", model)])
    searches[name] = search = PathSearchCV(pipeline, {"model__C": grid}, cv=3)
    accuracy = search.fit(train, y).score(test, y_test)
    print(f"{name:14}C={search.best_params_['model__C']:<6}accuracy {accuracy:.3f}")

# %%
# The largest weights for each class
# ----------------------------------
# The lasso sets most weights to zero. The SVM keeps nearly all, but its largest are for
# the same words.

for name in ("lasso logit", "SVM"):
    coef = searches[name].best_estimator_[-1].coef_
    print(f"\n{name}: {np.count_nonzero(coef):,} of {coef.size:,} weights")
    table = largest_weights(searches[name], top=4)
    for team, words in zip(table.classes, table.terms, strict=True):
        print(f"  {team:10}", *words)

# %%
# The learned code
# ----------------
# Each column of the code asks a binary learner to tell some teams from others. The
# learned matrix below it gives each learner the weight that it has earned.

CodeMatrixDisplay.from_estimator(searches["learned code"])

# %%
# A view of the classes
# ---------------------
# The discriminant finds the two directions that part the teams best.

counts = TfidfVectorizer(vocabulary=sorted(set(keywords))).fit_transform(train)
ProjectionDisplay.from_estimator(FisherLDA().fit(counts, y), counts, y)
plt.show()
