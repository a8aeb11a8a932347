"""Real sets from the folder that LINEAR_BOOK_DATA names, and simulated ones."""

import json
import os
from functools import cache
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.signal import lfilter
from scipy.special import expit
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.preprocessing import OneHotEncoder, StandardScaler

TRAINING_ROWS = {
    "adult": 32561,
    "letter": 15000,
    "pendigits": 7494,
    "satimage": 4435,
    "shuttle": 43500,
    "usps": 7291,
    "vowel": 528,
}


class MissingData(Exception):
    pass


def data_file(name):
    folder = os.environ.get("LINEAR_BOOK_DATA")
    if not folder:
        raise MissingData("set LINEAR_BOOK_DATA to the folder of real data sets")
    return Path(folder) / name


def references():
    return json.loads(data_file("references.json").read_text())


def frame(name):
    """All rows, as a DataFrame and a Series."""
    table = pd.read_csv(data_file(f"{name}.csv.gz"))
    return table.drop(columns="target"), table["target"]


def table_fits():
    """R's unpenalised fits of one column of a real table on all the others."""
    with ZipFile(data_file("tables.zip")) as archive:
        return json.loads(archive.read("fits.json"))


def table(name, target):
    """One of the real tables, as a DataFrame and a Series. Text columns are factors."""
    with ZipFile(data_file("tables.zip")) as archive:
        rows = pd.read_csv(archive.open(f"{name}.csv"))
    return rows.drop(columns=target), rows[target]


def one_hot_encoder(**options):
    """A plain OneHotEncoder for the text columns, which leaves the numbers unscaled."""
    return make_column_transformer(
        (OneHotEncoder(**options), make_column_selector(dtype_exclude="number")),
        remainder="passthrough",
        verbose_feature_names_out=False,
    )


def split(name):
    """X_train, y_train, X_test, y_test as arrays. An unsplit set is all train."""
    X, y = frame(name)
    X, y = np.ascontiguousarray(X, dtype=float), y.to_numpy()
    n_train = TRAINING_ROWS.get(name, len(y))
    return X[:n_train], y[:n_train], X[n_train:], y[n_train:]


def standardised(name):
    """The training rows, with labels as indices."""
    X, y, _, _ = split(name)
    return StandardScaler().fit_transform(X), np.unique(y, return_inverse=True)[1]


def one_hot(name):
    """The training rows as a sparse matrix: numbers standardised, and text one-hot."""
    X, y = (part[: TRAINING_ROWS.get(name)] for part in frame(name))
    numbers = (StandardScaler(), make_column_selector(dtype_include="number"))
    encoder = make_column_transformer(numbers, remainder=OneHotEncoder())
    return encoder.fit_transform(X), np.unique(y, return_inverse=True)[1]


@cache
def news20():
    path = data_file("news20.npz")
    with np.load(path) as extras:
        n_train, y = int(extras["n_train"]), extras["target"]
    counts = sparse.load_npz(path)[:n_train]
    return TfidfTransformer().fit_transform(counts), y[:n_train]


def gaussian_columns(n_rows, n_columns, correlation, score_deviation=2.0, seed=0):
    """Columns with correlation ρ^|i−j|, and linear scores of a given deviation."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_columns))
    if correlation:
        X[:, 1:] *= np.sqrt(1 - correlation**2)
        X = np.ascontiguousarray(lfilter([1], [1, -correlation], X, axis=1))
    scores = X @ rng.standard_normal(n_columns)
    return X, scores * score_deviation / scores.std(), rng


def logistic(n_rows, n_columns, correlation):
    X, scores, rng = gaussian_columns(n_rows, n_columns, correlation)
    return X, (rng.random(n_rows) < expit(scores)).astype(int)


def digits():
    X, y = load_digits(return_X_y=True)
    return StandardScaler().fit_transform(X), y


def relu_features():
    """The first 5,000 rows of usps, through 1,000 random ReLU units."""
    X, y, _, _ = split("usps")
    weights = np.random.default_rng(0).standard_normal((X.shape[1], 1000))
    features = StandardScaler().fit_transform(np.maximum(X[:5000] @ weights, 0))
    return features, np.unique(y[:5000], return_inverse=True)[1]


def prepared(name):
    """The real set that a case's title names, as that case fits it."""
    match name:
        case "adult" | "german" | "saheart" | "flchain":
            return one_hot(name)
        case "breast cancer":
            X, y = load_breast_cancer(return_X_y=True)
            return StandardScaler().fit_transform(X), y
        case "digits":
            return digits()
        case "news20":
            return news20()
        case "pendigits, odd or even":
            X, y = standardised("pendigits")
            return X, y % 2
        case "ReLU features":
            return relu_features()
        case "usps, 2,000 rows":
            X, y = standardised("usps")
            return X[:2000], y[:2000]
    return standardised(name)


def simulate(
    rows, columns, classes, C, density=1, rare=0, one_hot=False, by_label=False
):
    rng = np.random.default_rng(0)
    if density < 1:
        X = sparse.random_array((rows, columns), density=density, format="csr", rng=rng)
    elif one_hot:  # ten factors, with levels of very different frequencies
        levels = np.minimum(rng.geometric(0.3, (rows, 10)), columns // 10) - 1
        X = np.eye(columns // 10)[levels].reshape(rows, -1)
    else:
        X = gaussian_columns(rows, columns, 0.7)[0]
    scores = X @ rng.standard_normal((columns, classes))
    scores = 1.5 * (scores - scores.mean(axis=0)) / scores.std()
    scores += rng.gumbel(size=scores.shape)
    y = scores.argmax(axis=1)
    if rare:
        odds = scores[:, 1] - scores[:, 0]
        y = odds > np.quantile(odds, 1 - rare)
    y = np.unique(y, return_inverse=True)[1]
    order = y.argsort() if by_label else slice(None)
    return X[order], y[order]


def hashed_text(n_classes, n_rows=3000, n_words=2000):
    """Texts of 30 words, hashed into 2¹⁸ columns. Each class favours some words."""
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n_rows)
    odds = np.exp(rng.standard_normal((n_classes, n_words))) / np.arange(
        10, n_words + 10
    )
    shares = odds / odds.sum(axis=1, keepdims=True)
    texts = [" ".join(f"w{j}" for j in rng.choice(n_words, 30, p=shares[k])) for k in y]
    return HashingVectorizer(n_features=2**18).transform(texts), y


def embeddings(n_rows=20_000, n_columns=768, n_classes=100):
    """Gaussian classes in float32, rotated, with 1 / j as the j-th variance."""
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n_rows)
    centres = 0.2 * rng.standard_normal((n_classes, n_columns))
    X = centres[y] + rng.standard_normal((n_rows, n_columns))
    X /= np.sqrt(np.arange(1, n_columns + 1))
    rotation = np.linalg.qr(rng.standard_normal((n_columns, n_columns)))[0]
    return (X @ rotation).astype(np.float32), y
