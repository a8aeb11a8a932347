"""
Many classes with a learned code
================================

Each column of a code asks a binary learner to tell some digits from others. Some such
splits are too hard for a linear learner, yet a fixed decoding trusts all columns alike.
A learned matrix gives each the weight that it has earned.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from sklearn_linear_book import ECOCClassifier, FisherLDA
from sklearn_linear_book.plot import CodeMatrixDisplay, ProjectionDisplay

X, y = load_digits(return_X_y=True)


def ecoc(decoding):
    """Five directions are few for ten classes, which makes the splits hard."""
    codes = ECOCClassifier(code="dense", decoding=decoding, random_state=0)
    return make_pipeline(FisherLDA(n_components=5, shrinkage=0.1), codes)


for decoding in ("hamming", "euclidean", "loss", "learned"):
    print(f"{decoding:10} {cross_val_score(ecoc(decoding), X, y).mean():.3f}")

# %%
# What the learners see
# ---------------------
# In this view no line parts 3 and 4 from 6 and 8, yet a random code may ask for just
# such a split.

model = ecoc("learned").fit(X, y)
ProjectionDisplay.from_estimator(model, X, y)

# %%
# The two matrices
# ----------------
# Pale entries of the learned matrix are learners that say little about that digit.

CodeMatrixDisplay.from_estimator(model)
plt.show()
