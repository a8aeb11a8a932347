"""The value of a tree on the rows of X.

Numbers and truth values are arrays of the shape (rows, columns).
"""

from typing import Any

import numpy as np
from scipy import sparse

from .._data.arrays import Array
from .._validation.column_types import as_frame, refuse_dask, refuse_kinds
from .._validation.labels import listed
from .._validation.table_columns import TableColumns
from .learning import learned
from .levels import Factor, learned_coding
from .trees import Node, columns_in, n_arguments

# These take only 0 and 1, since on other numbers statsmodels' &, | and ~ are bitwise.
_LOGICAL = ("logical_and", "logical_or", "logical_not")


class Frame:
    """The columns of X by name. Those of an array are x0, x1 and so on."""

    def __init__(self, X: Any):
        refuse_dask(X, "X")
        if sparse.issparse(X):
            raise TypeError("A formula cannot read a sparse X. Pass a frame.")
        self.columns = TableColumns(X)
        own, self.n_rows = self.columns.names, self.columns.n_rows
        if not (self.n_rows and own):
            raise ValueError(
                f"X has 0 {'feature' if self.n_rows else 'sample'}(s) (shape="
                f"{self.n_rows, len(own)}) while a minimum of 1 is required."
            )
        if isinstance(self.columns.X, np.ndarray) and np.iscomplexobj(self.columns.X):
            raise ValueError("Complex data not supported. Pass real numbers as X.")
        self.is_named = any(isinstance(name, str) for name in own)
        self.names = [str(n) if self.is_named else f"x{j}" for j, n in enumerate(own)]
        self._places = {name: j for j, name in enumerate(self.names)}

    def kind(self, name: str) -> str:
        """Either "factor", "truth" or "number"."""
        j = self._place(name)
        if self.columns.kinds[j] != "number":
            return "factor"
        X = self.columns.X
        if hasattr(X, "iloc"):
            values = X.iloc[:, j].dropna().iloc[:1].tolist()
        elif (frame := as_frame(X)) is not None:
            values = frame[:, j].drop_nulls()[:1].to_list()
        else:
            values = [X[0, j]]
        is_truth = any(isinstance(value, bool | np.bool_) for value in values)
        return "truth" if is_truth else "number"

    def factor(self, name: str) -> Factor:
        return Factor.of_column(name, self.columns, self._place(name))

    def numbers(self, name: str) -> Array:
        j = self._place(name)
        if self.columns.kinds[j] != "number" and self.factor(name).values != [None]:
            raise ValueError(
                f"The column {name!r} of X holds text or categories, but in the fit it "
                "held numbers. Convert it."
            )
        values = self.columns.numbers(j)
        if n_bad := np.count_nonzero(~np.isfinite(values)):
            raise ValueError(
                f"The column {name!r} of X contains NaN or infinity, in {n_bad:,} "
                "rows. Drop those rows, or fill the values in with "
                "sklearn.impute.SimpleImputer."
            )
        return values[:, None]

    def _place(self, name: str) -> int:
        if self.columns.kinds[j := self._places[name]] == "time":
            refuse_kinds([(name, "time")], "")
        return j


class Evaluation:
    """One variable on some rows. `kinds` are those that its columns had in the fit."""

    def __init__(self, label: str, tree: Node, frame: Frame, kinds: dict[str, str]):
        self.label, self.tree, self.frame, self.kinds = label, tree, frame, kinds

    def codes(self) -> Array:
        """The index of each row's level, for a tree that is a factor."""
        _, argument, options, coding = self.tree
        if argument[0] == "column":
            factor = self.frame.factor(argument[1])
            is_truth = self.kinds[argument[1]] == "truth"
        else:
            values = self._one_column(self._finite(self._value(argument)))
            factor, is_truth = (
                Factor.of_numbers(self.label, values),
                values.dtype == bool,
            )
        if is_truth:  # Both levels count, even if one has no row.
            options = {"levels": [False, True], **options}
        if not coding:
            coding.update(learned_coding(factor, options))
        return factor.codes(coding["levels"])

    def numbers(self) -> Array:
        return self._finite(self._value(self.tree))

    def _value(self, node: Node) -> Any:
        match node:
            case ("constant", value):
                return value
            case ("column", name):
                return self._column(name)
            case ("numpy", "equal" | "not_equal" as name, [a, b]) if (
                is_same := self._is_level(a, b)
            ) is not None:
                return is_same if name == "equal" else ~is_same
            case ("numpy", name, arguments) if n_arguments(name):
                values = [self._number(each) for each in arguments]
                if name in _LOGICAL and not all(
                    np.isin(v, (0, 1)).all() for v in values
                ):
                    raise self._failure(
                        "&, | and ~ take truth values. Compare each number, as in "
                        "(a > 0) & (b > 0)"
                    )
                if name == "round" and values[1:]:
                    values[1] = self._value(arguments[1])
                return self._computed(getattr(np, name), *values)
            case ("learned", name, argument, options, state):
                x = self._one_column(self._finite(self._number(argument)))
                return self._computed(learned, name, x, options, state)
        raise self._failure(f"{node[1]} is unknown")

    def _number(self, node: Node) -> Array:
        """The node's value in float64, in which a truth value is 0 or 1."""
        if isinstance(value := self._value(node), str):
            raise self._failure(
                f"{value!r} is text, which can only be compared with a column of text"
            )
        return np.asarray(value, np.float64)

    def _column(self, name: str) -> Array:
        if self.kinds[name] == "factor":
            raise self._failure(
                f"{name!r} holds text or categories. Multiply by a factor with ':', or "
                "cast a true quantity to float"
            )
        values = self.frame.numbers(name)
        if self.kinds[name] == "number":
            return values
        if not np.isin(values, (0, 1)).all():
            raise ValueError(
                f"The column {name!r} of X holds numbers, but in the fit it held truth "
                "values. Convert it."
            )
        return values == 1

    def _is_level(self, a: Node, b: Node) -> Array | None:
        """Where a factor equals a constant; None if a and b are not such a pair."""
        match sorted([a, b], key=lambda node: node[0]):
            case [("column", name), ("constant", level)] if (
                self.kinds[name] == "factor"
            ):
                factor = self.frame.factor(name)
                known = [value for value in factor.values if value is not None]
                if any(isinstance(v, str) != isinstance(level, str) for v in known):
                    raise self._failure(f"{level!r} differs in type from {known[0]!r}")
                is_same = np.array([value == level for value in factor.values])
                return is_same[factor.indices, None]
        return None

    def _computed(self, function: Any, *arguments: Any) -> Array:
        try:
            with np.errstate(all="ignore"):
                return function(*arguments)
        except (TypeError, ValueError, IndexError) as error:
            raise self._failure(str(error).rstrip(".")) from None

    def _one_column(self, values: Array) -> Array:
        if values.shape[1:] != (1,):
            raise self._failure("its argument must be one column")
        return values[:, 0]

    def _finite(self, values: Array) -> Array:
        if (is_bad := ~np.isfinite(values)).any():
            rows = np.flatnonzero(np.atleast_2d(is_bad).any(axis=1))
            raise self._failure(
                f"it is NaN or infinite in {len(rows):,} rows, the first at position "
                f"{rows[0]}. Drop those rows, or change the term"
            )
        return values

    def _failure(self, reason: str) -> ValueError:
        return ValueError(
            f"{self.label} cannot be computed from the columns "
            f"{listed(columns_in(self.tree))} of X: {reason}."
        )
