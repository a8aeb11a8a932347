"""formulaic, which is optional and slow to import."""

from importlib import import_module
from typing import Any


def formulaic(module: str = "") -> Any:
    """The package, or one of its modules, such as ".transforms"."""
    try:
        package = import_module("formulaic")
    except ImportError as error:
        raise ImportError(
            f"FormulaTransformer needs formulaic ({error}). Install it with: pip "
            'install "sklearn-linear-book[formula]"'
        ) from error
    return import_module(module, "formulaic") if module else package
