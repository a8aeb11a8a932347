"""From the code of one variable to a tree of plain values.

The code is never run by Python, and sees no name but the columns of X and the functions
here. All of those treat each row by itself, once they have learned their state.

    ("column", name)
    ("constant", value)
    ("numpy", function's name, [arguments])
    ("learned", function's name, argument, options, state)
    ("factor", argument, options, state)

A state is an empty dict until the fit fills it.
"""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, TypeAlias

import numpy as np

from .._validation.labels import listed

Node: TypeAlias = tuple[Any, ...]

_BOUNDS = ("lower_bound", "upper_bound")
_CUBIC = ("df", "knots", *_BOUNDS, "constraints")
# The functions that learn in the fit, each with its options in their order.
LEARNING = {
    "bs": ("df", "knots", "degree", "include_intercept", *_BOUNDS, "extrapolation"),
    "cr": _CUBIC,
    "cc": _CUBIC,
    "poly": ("degree", "raw"),
    "center": (),
    "scale": ("center", "scale", "ddof"),
    "standardize": ("center", "rescale", "ddof"),
}
_CONTRASTS = ("Treatment", "Sum", "Helmert", "Diff", "Poly")
_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.Pow: "power",
    ast.USub: "negative",
    ast.UAdd: "positive",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.BitAnd: "logical_and",
    ast.BitOr: "logical_or",
    ast.Invert: "logical_not",
}
_NOT_UFUNCS = {"where": (3,), "clip": (3,), "round": (1, 2)}
_KNOWN = (
    "A formula knows the columns of X, constants, arithmetic, comparisons, NumPy's "
    f"functions of single values, and C, I, Q, {', '.join(LEARNING)}. Compute anything "
    "else as a column of X."
)
_FIXES = {
    "offset": "Write what is in it as a term, and make that the model's offset_column.",
    "ns": 'For a natural spline, write cr(x, df=4, constraints="center").',
    "factor": "Write C(x).",
}


def n_arguments(name: str) -> tuple[int, ...]:
    """The numbers of arguments that an elementwise NumPy function takes; else none."""
    function = vars(np).get(name)
    if isinstance(function, np.ufunc) and function.nout == 1 and not function.signature:
        return (function.nin,)
    return _NOT_UFUNCS.get(name, ())


def nodes_of(tree: Node) -> Iterator[Node]:
    yield tree
    match tree:
        case ("numpy", _, arguments):
            for argument in arguments:
                yield from nodes_of(argument)
        case ("learned", _, argument, _, _) | ("factor", argument, _, _):
            yield from nodes_of(argument)


def columns_in(tree: Node) -> list[str]:
    return list(dict.fromkeys(n[1] for n in nodes_of(tree) if n[0] == "column"))


@dataclass(frozen=True)
class TreeBuilder:
    label: str  # The variable as the user wrote it.
    names: list[str]  # The columns of X.
    quoted: dict[str, str]  # The name that a word stands for.
    texts: dict[str, str]  # The string that a word stands for.

    def variable(self, code: str) -> Node:
        try:
            syntax = ast.parse(code, mode="eval").body
        except SyntaxError:
            return self._column(self.label)
        if isinstance(syntax, ast.Call) and _dotted(syntax.func) == "C":
            tree = self._factor(syntax)
        else:
            tree = self._tree(syntax)
        if not columns_in(tree):
            raise self._refusal("reads no column. Put a column's name in backticks.")
        return tree

    def _tree(self, syntax: ast.expr) -> Node:
        match syntax:
            case ast.Constant(value=int() | float() as value):
                return ("constant", value)
            case ast.Name() | ast.Attribute() if word := _dotted(syntax):
                if word in self.texts:
                    return ("constant", self.texts[word])
                if word in ("np.pi", "np.e", "np.inf"):
                    return ("constant", getattr(np, word[3:]))
                return self._column(self.quoted.get(word, word))
            case ast.UnaryOp(ast.USub(), ast.Constant(value=int() | float() as value)):
                return ("constant", -value)
            case ast.UnaryOp(op, only) if type(op) in _OPERATORS:
                return ("numpy", _OPERATORS[type(op)], [self._tree(only)])
            case ast.BinOp(a, op, b) | ast.Compare(a, [op], [b]):
                if type(op) in _OPERATORS:
                    both = [self._tree(a), self._tree(b)]
                    return ("numpy", _OPERATORS[type(op)], both)
                if isinstance(op, ast.BitXor):
                    raise self._refusal("has a '^'. Write a power with '**'.")
            case ast.BoolOp() | ast.Compare():
                raise self._refusal("must join comparisons as in (a > 1) & (a < 3).")
            case ast.Call() if name := _dotted(syntax.func):
                return self._call(name, syntax)
        raise self._refusal(f"cannot be computed. {_KNOWN}")

    def _column(self, name: str) -> Node:
        if name in self.names:
            return ("column", name)
        raise ValueError(
            f"The formula names {name!r}, which is not among the columns "
            f"{listed(self.names)} of X. {self._advice(name)}"
        )

    def _advice(self, name: str) -> str:
        """The likeliest fix for a name that is not a column."""
        if prefixed := [each for each in self.names if each.endswith(f"__{name}")]:
            return (
                f"It has become {prefixed[0]!r}. Give the ColumnTransformer or "
                "FeatureUnion in front verbose_feature_names_out=False."
            )
        is_array = self.names == [f"x{j}" for j in range(len(self.names))]
        if is_array and not re.search(r"\bx\d+\b", self.label):
            return (
                "Those are the names of an array's columns. Pass a frame, or call "
                'set_output(transform="pandas") on the step in front.'
            )
        near = get_close_matches(name, self.names, 1)
        guess = f"Did you mean {near[0]!r}? " if near else ""
        return guess + (
            "A formula sees none of your variables, so write their values into it."
        )

    def _call(self, name: str, call: ast.Call) -> Node:
        is_plain = len(call.args) == 1 and not call.keywords
        if name == "I" and is_plain:
            return self._tree(call.args[0])
        if name == "Q" and is_plain:
            return self._column(str(self._literal(call.args[0])))
        if name in LEARNING:
            argument, given = self._bound(name, call, LEARNING[name])
            options = {key: self._literal(value) for key, value in given.items()}
            return ("learned", name, argument, options, {})
        own = name.removeprefix("np.").removeprefix("numpy.")
        if counts := n_arguments(own):
            if call.keywords or len(call.args) not in counts:
                raise self._refusal(
                    f"must give {name} {counts[-1]} argument(s), without keywords."
                )
            return ("numpy", own, list(map(self._tree, call.args)))
        if name == "C":
            raise self._refusal("computes with C(...). Multiply by a factor with ':'.")
        name = self.quoted.get(name, name)
        raise self._refusal(
            f"calls {name}, which it cannot. {_FIXES.get(name, _KNOWN)}"
        )

    def _factor(self, call: ast.Call) -> Node:
        argument, given = self._bound("C", call, ("contrasts", "levels"))
        options = (
            {"levels": self._literal(given["levels"])} if "levels" in given else {}
        )
        if (coding := given.get("contrasts")) is None:
            return ("factor", argument, options, {})
        function, values = coding, []
        if isinstance(coding, ast.Call):
            function, values = (
                coding.func,
                coding.args + [k.value for k in coding.keywords],
            )
        name = (_dotted(function) or "").removeprefix("contr.").capitalize()
        if name not in _CONTRASTS or len(values) > (name == "Treatment"):
            raise self._refusal(
                f"has unknown contrasts. Choose among {', '.join(_CONTRASTS)}, of "
                "which only Treatment takes an argument: the reference level."
            )
        if values:
            options["reference"] = self._literal(values[0])
        return ("factor", argument, options | {"contrasts": name}, {})

    def _bound(
        self, name: str, call: ast.Call, options: tuple[str, ...]
    ) -> tuple[Node, dict[str, ast.expr]]:
        """A call's first argument, and the others by name."""
        given = dict(zip(options, call.args[1:], strict=False))
        given |= {str(each.arg): each.value for each in call.keywords}
        n_options = len(call.args) + len(call.keywords) - 1
        if not call.args or len(given) != n_options or given.keys() - set(options):
            raise self._refusal(f"must fit {name}({', '.join(['x', *options])}).")
        return self._tree(call.args[0]), given

    def _literal(self, syntax: ast.expr) -> Any:
        if isinstance(syntax, ast.List | ast.Tuple):
            return list(map(self._literal, syntax.elts))
        if isinstance(syntax, ast.Constant) and syntax.value is None:
            return None
        if (tree := self._tree(syntax))[0] == "constant":
            return tree[1]
        raise self._refusal("has an option that is not a number, a string or a list.")

    def _refusal(self, reason: str) -> ValueError:
        return ValueError(f"{self.label} in the formula {reason}")


def _dotted(syntax: ast.expr) -> str | None:
    """A name such as np.log, or None for any other syntax."""
    if isinstance(syntax, ast.Attribute) and (owner := _dotted(syntax.value)):
        return f"{owner}.{syntax.attr}"
    return syntax.id if isinstance(syntax, ast.Name) else None
