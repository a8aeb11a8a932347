"""Each claim of docs/choosing.md about another library, run against that library."""

import inspect
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import sklearn
import statsmodels.api as sm
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model, multiclass
from sklearn.calibration import CalibratedClassifierCV
from sklearn.covariance import ledoit_wolf
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import scale
from sklearn.svm import SVC, LinearSVC

import sklearn_linear_book as book

N = 200
rng = np.random.default_rng(0)
X = scale(rng.normal(size=(N, 4)) + rng.normal(size=(N, 1)))
CLASSES = (X[:, :3] + rng.gumbel(size=(N, 3))).argmax(axis=1)
BINARY, COUNTS = (
    1 * (CLASSES == 0),
    rng.poisson(np.exp(X[:, 0] / 2) * rng.gamma(2, 1, N)),
)
AMOUNTS, WEIGHTS = np.exp(X[:, 0] / 2 + rng.normal(size=N) / 2), rng.integers(1, 4, N)


def assert_same_coefficients(ours, theirs, y, atol=1e-5, **arguments):
    ours, theirs = (model.fit(X, y, **arguments) for model in (ours, theirs))
    assert ours.coef_.shape == theirs.coef_.shape
    assert_allclose(ours.coef_, theirs.coef_, atol=atol)


def parameters(kind):
    return set(inspect.signature(kind).parameters)


@pytest.mark.parametrize("y", [BINARY, CLASSES], ids=["two classes", "three"])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_logistic_regression(y, l1_ratio):
    has_alpha = "alpha" in parameters(linear_model.LogisticRegression)
    assert (tuple(map(int, sklearn.__version__.split(".")[:2])) >= (1, 10)) == has_alpha
    options = {"l1_ratio": l1_ratio, "class_weight": "balanced"}
    theirs = linear_model.LogisticRegression(solver="saga", tol=1e-10, max_iter=9999)
    theirs.set_params(**options, **{"alpha": 4} if has_alpha else {"C": 0.25})
    for strength in ({"alpha": 4}, {"C": 0.25}):
        ours = book.NewtonLogit(**options, **strength)
        assert_same_coefficients(ours, theirs, y, 1e-4)
    assert np.ndim(ours.n_iter_) == 0 < np.ndim(theirs.n_iter_)
    assert not parameters(book.NewtonLogit) & {"penalty", "n_jobs", "random_state"}


def test_default_logits_and_float32():
    ours, theirs = book.NewtonLogit(), linear_model.LogisticRegression()
    assert_same_coefficients(ours, theirs, CLASSES, 1e-2)
    ours, theirs = (model.fit(np.float32(X), BINARY) for model in (ours, theirs))
    assert (ours.coef_.dtype, theirs.coef_.dtype) == (np.float64, np.float32)


def test_linear_discriminant_analysis():
    theirs = LinearDiscriminantAnalysis(solver="lsqr")
    assert_same_coefficients(ours := book.FisherLDA(), theirs, BINARY)
    assert_allclose(ours.within_scatter_, N * theirs.covariance_)
    for model, moves in [(ours, False), (theirs, True)]:
        before = model.coef_
        after = model.set_params(priors=[0.1, 0.9]).fit(X, BINARY).coef_
        assert np.allclose(before, after) != moves
    units = [1e3, 1, 1, 1]
    for model, moves in [(ours, False), (theirs, True)]:
        model.set_params(shrinkage=0.5)
        p, q = (model.fit(Z, BINARY).predict_proba(Z) for Z in (X, X * units))
        assert np.allclose(p, q) != moves
    ours.fit(sparse.csr_array(X), BINARY, WEIGHTS)
    assert ours.transform(X).shape == (N, 1)


def test_automatic_shrinkage_of_the_built_in_is_ledoit_wolf():
    theirs = LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto").fit(X, BINARY)
    pooled = sum(
        len(rows) / N * ledoit_wolf(scale(rows))[0] * np.outer(rows.std(0), rows.std(0))
        for rows in (X[BINARY == 0], X[BINARY == 1])
    )
    assert_allclose(theirs.covariance_, pooled)


def test_support_vector_machines():
    theirs = LinearSVC(
        multi_class="crammer_singer", fit_intercept=False, tol=1e-8, max_iter=100_000
    )
    ours = book.CrammerSingerSVM(fit_intercept=False, tol=1e-9)
    assert_same_coefficients(ours, theirs, CLASSES, 1e-3)
    ours = book.CrammerSingerSVM(C=0.5, tol=1e-9)
    assert_same_coefficients(ours, SVC(kernel="linear", tol=1e-8), BINARY, 1e-3)
    assert len(ours.fit(X, CLASSES).dual_coef_) == 3
    calibrated = CalibratedClassifierCV(ours, cv=2).fit(X, CLASSES)
    assert_allclose(calibrated.predict_proba(X).sum(axis=1), 1)


def test_balanced_weights_of_svc():
    totals, counts = np.bincount(BINARY, WEIGHTS), np.bincount(BINARY)
    theirs = SVC(class_weight="balanced").fit(X, BINARY, WEIGHTS)
    assert_allclose(theirs.class_weight_, N / (2 * counts))
    ours, stated = (
        book.CrammerSingerSVM(class_weight=each).fit(X, BINARY, WEIGHTS)
        for each in ("balanced", dict(enumerate(totals.sum() / (2 * totals))))
    )
    assert_allclose(ours.objective_, stated.objective_, 1e-5)


@pytest.mark.parametrize(
    "kind, rule",
    [
        (multiclass.OneVsOneClassifier, {"code": "ovo", "decoding": "hamming"}),
        (
            multiclass.OneVsRestClassifier,
            {"code": "ovr", "decoding": "loss", "loss": "linear"},
        ),
    ],
)
def test_one_against_one_or_the_rest(kind, rule):
    theirs = kind(book.NewtonLogit()).fit(X, CLASSES).predict(X)
    assert_array_equal(book.ECOCClassifier(**rule).fit(X, CLASSES).predict(X), theirs)


def test_output_code_classifier():
    theirs = multiclass.OutputCodeClassifier(
        book.NewtonLogit(), code_size=4, random_state=0
    )
    code = theirs.fit(X, CLASSES).code_book_
    is_split = np.ptp(code, axis=0) > 0
    assert not is_split.all()
    ours = book.ECOCClassifier(code=code[:, is_split], decoding="loss", loss="linear")
    assert_array_equal(ours.fit(X, CLASSES).predict(X), theirs.predict(X))


def test_a_sampler_in_a_pipeline():
    X, noise = np.hsplit(np.random.default_rng(0).logistic(size=(5000, 2)), 2)
    y = (X / 2 + noise > 2).ravel()
    theirs = make_pipeline(RandomUnderSampler(random_state=0), book.NewtonLogit())
    ours = book.RescaledClassifier(
        strategy="undersample", target_prior="train", random_state=0
    )
    own, other = (m.fit(X, y).predict_proba(X)[:, 1].mean() for m in (ours, theirs))
    assert abs(own - y.mean()) < 0.02 < 0.2 < other - y.mean()


def test_searches():
    assert parameters(GridSearchCV) <= parameters(book.PathSearchCV)
    alphas = [0.1, 10, 1000]
    theirs = linear_model.RidgeCV(alphas).fit(X, AMOUNTS)
    ours = book.PathSearchCV(
        book.LeastSquares(),
        {"alpha": alphas},
        cv="loo",
        scoring="neg_mean_squared_error",
    )
    assert_allclose(ours.fit(X, AMOUNTS).best_score_, theirs.best_score_)


@pytest.mark.parametrize(
    "ours, theirs",
    [
        (book.LeastSquares(alpha=9), linear_model.Ridge(9)),
        (
            book.LeastSquares(bounds=(0, None)),
            linear_model.LinearRegression(positive=True),
        ),
        (
            book.LeastSquares(alpha=0.1 * WEIGHTS.sum(), l1_ratio=0.5),
            linear_model.ElasticNet(0.1, tol=1e-10),
        ),
        *(
            (
                book.GeneralizedLinearModel(alpha=0.1 * WEIGHTS.sum(), **family),
                kind(alpha=0.1, tol=1e-10, solver="newton-cholesky", **power),
            )
            for family, kind, power in [
                ({"family": "poisson"}, linear_model.PoissonRegressor, {}),
                ({"family": "gamma"}, linear_model.GammaRegressor, {}),
                (
                    {"family": "tweedie", "power": 1.5},
                    linear_model.TweedieRegressor,
                    {"power": 1.5},
                ),
            ]
        ),
    ],
    ids=lambda model: type(model).__name__,
)
def test_regressors(ours, theirs):
    assert_same_coefficients(ours, theirs, AMOUNTS, sample_weight=WEIGHTS)


def test_a_column_of_targets_and_one_in_small_units():
    assert_same_coefficients(
        book.LeastSquares(), linear_model.LinearRegression(), AMOUNTS[:, None]
    )
    assert linear_model.Ridge().fit(X, AMOUNTS[:, None]).predict(X).shape == (N,)
    small = X * [1e-20, 1, 1, 1]
    assert book.LeastSquares().fit(small, AMOUNTS).rank_ == 4
    assert linear_model.LinearRegression().fit(small, AMOUNTS).rank_ == 3


ONES = sm.add_constant(X)


@pytest.mark.parametrize(
    "ours, theirs, options",
    [
        (book.LeastSquares(), sm.OLS(AMOUNTS, ONES), {}),
        (book.LeastSquares(), sm.WLS(AMOUNTS, ONES, WEIGHTS), {"weights": "precision"}),
        (book.NewtonLogit(C=np.inf), sm.Logit(BINARY, ONES), {}),
        (book.NewtonLogit(C=np.inf), sm.MNLogit(CLASSES, ONES), {}),
        (
            book.GeneralizedLinearModel(family="binomial", link="probit"),
            sm.GLM(BINARY, ONES, sm.families.Binomial(sm.families.links.Probit())),
            {},
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_statsmodels_tables(ours, theirs, options):
    y, weights = theirs.endog, WEIGHTS if options else None
    table = book.summary(
        ours.fit(X, y, weights), X, y, sample_weight=weights, **options
    )
    expected = theirs.fit()
    assert_allclose(table.coef, expected.params.T, atol=1e-5)
    assert_allclose(table.stderr, expected.bse.T, 1e-4)


def test_statsmodels_counts():
    theirs = sm.NegativeBinomial(COUNTS, ONES, exposure=WEIGHTS).fit(
        gtol=1e-8, maxiter=500, disp=False
    )
    ours = book.GeneralizedLinearModel(family="negative_binomial", offset_column=4)
    ours.fit(np.c_[X, np.log(WEIGHTS)], COUNTS)
    assert_allclose([*ours.coef_[:4], 1 / ours.theta_], theirs.params[1:], atol=1e-3)


def test_default_links_of_statsmodels():
    with pytest.warns(Warning, match="InversePower"):
        theirs = sm.GLM(AMOUNTS, ONES, sm.families.Gamma())
    assert type(theirs.family.link).__name__ == "InversePower"
    ours = book.GeneralizedLinearModel(family="gamma").fit(X, AMOUNTS)
    assert_allclose(np.log(ours.predict(X)), X @ ours.coef_ + ours.intercept_)


@pytest.fixture(scope="module")
def r(tmp_path_factory):
    probe = ["Rscript", "-e", "library(glmnet)"]
    if (
        not shutil.which("Rscript")
        or subprocess.run(probe, capture_output=True).returncode
    ):
        pytest.skip("R's glmnet is not installed")
    folder = tmp_path_factory.mktemp("glmnet")

    def run(X, y, expression):
        pd.DataFrame(X).assign(y=y).to_csv(folder / "rows.csv", index=False)
        script = (
            "library(glmnet); d <- as.matrix(read.csv('rows.csv')); "
            f"x <- d[, 1:4]; y <- d[, 5]; cat({expression})"
        )
        printed = subprocess.check_output(["Rscript", "-e", script], cwd=folder)
        return np.array(printed.split(), float)

    return run


@pytest.fixture
def glmnet(r):
    """The weights that R finds, at a lambda of 0.02."""
    call = "as.matrix(glmnet(x, y, lambda=0.02, thresh=1e-14, {})$beta)"
    return lambda X, y, arguments: r(X, y, call.format(arguments))


def test_one_standard_error_of_glmnet(r):
    expected = r(
        X,
        AMOUNTS,
        "unlist(cv.glmnet(x, y, lambda=0.8^(0:29), foldid=rep(1:5, each=40), "
        "standardize=FALSE, thresh=1e-14)[c('lambda.min', 'lambda.1se')])",
    )
    n_train = N * 4 / 5
    for rule, strength in zip(["best", "one_se"], expected, strict=True):
        search = book.PathSearchCV(
            book.LeastSquares(l1_ratio=1),
            {"alpha": n_train * 0.8 ** np.arange(30)},
            scoring="neg_mean_squared_error",
            rule=rule,
        ).fit(X, AMOUNTS)
        assert_allclose(search.best_params_["alpha"] / n_train, strength, 1e-5)


@pytest.mark.parametrize(
    "model, y, arguments",
    [
        (book.NewtonLogit(l1_ratio=0.5), BINARY, "family='binomial', alpha=0.5"),
        (
            book.GeneralizedLinearModel(family="poisson"),
            COUNTS,
            "family='poisson', alpha=0",
        ),
        (book.LeastSquares(l1_ratio=1), AMOUNTS, "family='gaussian'"),
        (book.LeastSquares(l1_ratio=0.5), scale(AMOUNTS), "alpha=0.5"),
        (
            book.LeastSquares(l1_ratio=1, bounds=(0, 0.3)),
            AMOUNTS,
            "lower.limits=0, upper.limits=0.3",
        ),
        (
            book.LeastSquares(l1_ratio=1, penalty_factor=[0, 1, 1, 2]),
            AMOUNTS,
            "penalty.factor=c(0, 5, 5, 10)",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_glmnet(glmnet, model, y, arguments):
    ours = model.set_params(alpha=0.02 * N).fit(X, y).coef_.ravel()
    assert_allclose(ours, glmnet(X, y, arguments), atol=1e-5)


def test_glmnet_standardises_x_and_a_gaussian_y(glmnet):
    units, ridge = np.array([10, 1, 1, 1]), book.LeastSquares(alpha=0.02 * N)
    y = scale(AMOUNTS)
    assert_allclose(
        ridge.fit(X, y).coef_, glmnet(X * units, y, "alpha=0") * units, atol=1e-5
    )
    scaled = book.LeastSquares(alpha=0.02 * N, standardize=True).fit(X * units, y)
    assert_allclose(scaled.coef_, glmnet(X * units, y, "alpha=0"), atol=1e-5)
    ridge.set_params(alpha=0.02 * N / 10)
    assert_allclose(ridge.fit(X, 10 * y).coef_, glmnet(X, 10 * y, "alpha=0"), atol=1e-4)
