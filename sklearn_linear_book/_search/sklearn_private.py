"""The private scikit-learn names that only `PathSearchCV` needs.

Any release of scikit-learn may rename them. So nothing imports this module until the
search is first used, and such a release leaves the rest of the package working.
"""

import sklearn


def _unsupported(cause: object) -> ImportError:
    return ImportError(
        f"PathSearchCV cannot run on scikit-learn {sklearn.__version__}, which has "
        f"changed a private name that it needs: {cause}. Upgrade sklearn-linear-book, "
        "or install an earlier scikit-learn. Until then, GridSearchCV can tune this "
        "package's estimators."
    )


try:
    from sklearn.metrics._scorer import _MultimetricScorer as MultimetricScorer
    from sklearn.metrics._scorer import _PassthroughScorer as PassthroughScorer
    from sklearn.model_selection._search import BaseSearchCV
    from sklearn.model_selection._validation import (
        _insert_error_scores as insert_error_scores,
    )
    from sklearn.model_selection._validation import _score as checked_score
    from sklearn.model_selection._validation import (
        _warn_or_raise_about_fit_failures as report_fit_failures,
    )
    from sklearn.utils.metaestimators import _safe_split as safe_split
    from sklearn.utils.validation import _check_method_params as check_method_params
except ImportError as error:
    raise _unsupported(error) from error

_INHERITED = (
    "_check_refit_for_multimetric",
    "_format_results",
    "_get_routed_params_for_fit",
    "_get_scorers",
    "_init_callback_context",
    "_parameter_constraints",
    "_select_best_index",
)
if _missing := [name for name in _INHERITED if not hasattr(BaseSearchCV, name)]:
    raise _unsupported(f"BaseSearchCV has no {', '.join(_missing)}")

__all__ = [
    "BaseSearchCV",
    "MultimetricScorer",
    "PassthroughScorer",
    "check_method_params",
    "checked_score",
    "insert_error_scores",
    "report_fit_failures",
    "safe_split",
]
