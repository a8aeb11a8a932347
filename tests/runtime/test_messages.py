"""What the package prints, raises or warns can be shown on any console."""

import ast
from pathlib import Path

from sklearn.datasets import load_iris

import sklearn_linear_book as book


def strings_outside_docstrings(source):
    nodes = list(ast.walk(ast.parse(source)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
        if is_text and node not in docstrings:
            yield node


def test_every_string_in_the_code_is_ascii():
    """A message may be put together from any of them, so none is exempt."""
    strings = [
        (f"{path.name}:{node.lineno}", node.value)
        for path in Path(book.__file__).parent.rglob("*.py")
        for node in strings_outside_docstrings(path.read_text(encoding="utf-8"))
    ]
    assert len(strings) > 1000
    assert [(place, text) for place, text in strings if not text.isascii()] == []


def test_printed_tables_are_ascii():
    X, y = load_iris(return_X_y=True)
    model = book.GeneralizedLinearModel(family="poisson").fit(X, y)
    for report in (book.summary, book.inference.anova, book.inference.marginal_effects):
        assert str(report(model, X, y)).isascii()
