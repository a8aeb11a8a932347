"""Finding the estimator that a display draws."""

from sklearn.base import BaseEstimator

from .._estimator.pipelines import fitted_steps


def find_step(
    model: BaseEstimator, kinds: tuple[type, ...]
) -> tuple[list[BaseEstimator], BaseEstimator]:
    """Find the last step of one of these kinds. Return the steps before it, and it."""
    steps = fitted_steps(model)
    for place in reversed(range(len(steps))):
        if isinstance(steps[place], kinds):
            return steps[:place], fitted_steps(steps[place])[0]
    raise TypeError(
        f"This display draws a {' or '.join(kind.__name__ for kind in kinds)}, bare or "
        f"in a Pipeline or a search, but got {type(steps[-1]).__name__}. If a wrapper "
        "holds one, pass it from the wrapper's estimators_."
    )
