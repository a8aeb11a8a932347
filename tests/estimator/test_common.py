"""scikit-learn's estimator checks, and those that `check_estimator` leaves out."""

import pytest
from sklearn.base import clone
from sklearn.utils import estimator_checks as checks

import sklearn_linear_book as book
from sklearn_linear_book.rescaled import STRATEGIES

# The checks fit on separable, singular and indefinite data on purpose.
pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn_linear_book.SingularScatterWarning",
    "ignore::sklearn_linear_book.IndefiniteKernelWarning",
    "ignore::sklearn.exceptions.ConvergenceWarning",
    "ignore:Can't check dok sparse matrix",
)

DEFAULTS = [
    book.NewtonLogit(),
    book.OrdinalLogit(),
    book.FisherLDA(),
    book.CrammerSingerSVM(),
    book.SoftmaxMarginClassifier(),
    book.ECOCClassifier(),
    book.RescaledClassifier(),
    book.LeastSquares(),
    book.LogLinearRegression(),
    book.GeneralizedLinearModel(),
]
VARIANTS = [
    book.LeastSquares(alpha=0.1, fit_intercept=False),
    book.GeneralizedLinearModel(family="poisson", alpha=0.1),
    book.GeneralizedLinearModel(family="gamma"),
    book.GeneralizedLinearModel(family="negative_binomial", alpha=0.1),
    book.RescaledClassifier(cost_matrix="balanced"),
    book.NewtonLogit(solver="cg"),
    book.OrdinalLogit(link="probit", l1_ratio=0.5),
    book.OrdinalLogit(link="cloglog", solver="cg"),
    book.NewtonLogit(l1_ratio=1),
    book.NewtonLogit(l1_ratio=0.5, bounds=(-5, 5)),
    book.SoftmaxMarginClassifier(l1_ratio=0.5),
    book.GeneralizedLinearModel(family="poisson", alpha=0.1, l1_ratio=1),
    book.LeastSquares(alpha=0.1, l1_ratio=1),
    book.LogLinearRegression(alpha=0.1, l1_ratio=0.5),
    book.NewtonLogit(l1_ratio=1, feature_groups="columns", standardize=True),
    book.LeastSquares(alpha=0.1, l1_ratio=0.5, feature_groups="columns"),
    book.LeastSquares(alpha=0.1, standardize=True),
    book.CrammerSingerSVM(standardize=True, tol=1e-11, max_iter=100),
    book.FisherLDA(shrinkage="auto", criterion="trace_ratio", unbiased=True),
    *(
        book.CrammerSingerSVM(solver=solver, kernel=kernel, tol=1e-11, max_iter=100)
        for solver in ("cvxpy", "newton", "coordinate")
        for kernel in ("linear", "rbf", "poly", "precomputed")
    ),
    *(
        book.ECOCClassifier(decoding=decoding)
        for decoding in ("hamming", "euclidean", "loss", "weighted_loss")
    ),
    book.ECOCClassifier(book.FisherLDA(shrinkage=0.1), code_loss="softmax", cv=2),
    *(
        book.RescaledClassifier(strategy=name, n_estimators=2)
        for name in STRATEGIES[1:]
    ),
    book.PathSearchCV(book.NewtonLogit(), {"C": [0.1, 1]}, cv=2, error_score="raise"),
    book.PathSearchCV(book.FisherLDA(), cv=2, error_score="raise"),
    book.PathSearchCV(book.LeastSquares(), cv="loo", error_score="raise"),
]


def excused_checks(estimator):
    if isinstance(estimator, book.OrdinalLogit):
        return {"check_classifiers_classes": "three text labels have no order"}
    if getattr(estimator, "strategy", "threshold") in ("threshold", "reweight"):
        return {}
    reason = "a random draw from weighted rows is not one from repeated rows"
    name = "check_sample_weight_equivalence_on_{}_data"
    return {name.format(kind): reason for kind in ("dense", "sparse")}


@checks.parametrize_with_checks(DEFAULTS, expected_failed_checks=excused_checks)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@checks.parametrize_with_checks(VARIANTS, expected_failed_checks=excused_checks)
def test_estimator_checks_of_variants(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", DEFAULTS, ids=repr)
@pytest.mark.parametrize(
    "check",
    [checks.check_dataframe_column_names_consistency, checks.check_param_validation],
)
def test_further_checks(estimator, check):
    check(type(estimator).__name__, clone(estimator))


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        checks.check_set_output_transform,
        checks.check_set_output_transform_pandas,
        checks.check_set_output_transform_polars,
        checks.check_global_output_transform_pandas,
        checks.check_transformer_get_feature_names_out,
        checks.check_transformer_get_feature_names_out_pandas,
        checks.check_get_feature_names_out_error,
    ],
)
def test_transformer_checks(check):
    check("FisherLDA", book.FisherLDA())
