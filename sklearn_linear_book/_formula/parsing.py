"""From the text of a formula to its terms.

formulaic expands the operators between terms. It never sees a quoted name or a string,
for which plain words stand in, so that neither can be taken for code.
"""

import ast
import keyword
import re
from dataclasses import dataclass
from typing import NamedTuple

from .library import formulaic
from .trees import Node, TreeBuilder

_TOKEN = re.compile(
    r"""`(?P<name>[^`]*)`"""
    r"""|(?P<text>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
    r"""|(?<![\w.])(?P<word>[^\W\d][\w.]*)"""
)


class Variable(NamedTuple):
    """A column or an expression. A term is a product of variables."""

    label: str
    tree: Node


@dataclass(frozen=True)
class Parsed:
    variables: list[Variable]
    terms: list[list[int]]  # The variables of each, as written.
    has_intercept: bool


def parse(formula: str, names: list[str]) -> Parsed:
    """The formula's variables and terms, given the names of the columns of X."""
    words = _StandIns(formula, names)
    places: dict[str, int] = {}
    variables: list[Variable] = []
    terms, has_intercept = [], False
    for term in _expanded(formula, words):
        if (codes := [factor.expr for factor in term.factors]) == ["1"]:
            has_intercept = True
            continue
        for code in codes:
            if code not in places:
                places[code] = len(variables)
                variables.append(words.variable(code))
        terms.append([places[code] for code in codes])
    return Parsed(variables, terms, has_intercept)


def _expanded(formula: str, words: "_StandIns") -> list:
    """formulaic's terms, with operators such as `*` and `.` written out."""
    library = formulaic()
    try:
        code = _TOKEN.sub(words.replacing, formula)
        context = {"__formulaic_variables_available__": list(words.columns)}
        terms = library.Formula(code, _ordering="none", _context=context)
    except (library.errors.FormulaicError, SyntaxError) as error:
        reason = words.restored(str(getattr(error, "msg", error)).partition("\n")[0])
        raise ValueError(
            f"The formula {formula!r} cannot be read: {reason.rstrip('.')}. A name "
            "that is not one word goes between backticks."
        ) from None
    if hasattr(terms, "lhs"):
        raise ValueError(
            f"The formula {formula!r} has a left-hand side. Give only what follows the "
            "'~', and pass the target to fit as y."
        )
    if not isinstance(terms, library.SimpleFormula):
        raise ValueError(
            f"The formula {formula!r} has several parts. Join its terms with '+'."
        )
    # A name that is only subtracted, as in ". - id", must not be misspelt either.
    while (outer := re.sub(r"[({][^(){}]*[)}]", "?", code)) != code:
        code = outer
    for name in re.findall(r"-\s*([^\W\d][\w.]*)\s*(?=[-+]|$)", code):
        words.variable(name)
    return list(terms)


class _StandIns:
    """A plain word for each column, and for each string in a formula."""

    def __init__(self, formula: str, names: list[str]):
        self._prefix = "_q"
        while any(self._prefix in text for text in (formula, *names)):
            self._prefix += "q"
        self._written: dict[str, str] = {}
        self._words: dict[tuple[str, str], str] = {}
        self._texts: dict[str, str] = {}
        self._names = names
        self.columns = {self._of_name(name): name for name in names}
        self._quoted = dict(self.columns)

    def replacing(self, match: re.Match[str]) -> str:
        """The plain word that formulaic sees in place of a match of `_TOKEN`."""
        if match["text"]:
            text = ast.literal_eval(match["text"])
            self._texts[word := self._new("text", text, match["text"])] = text
            return word
        if (name := match["name"]) is None and match["word"] not in self._names:
            return match["word"]
        name = match["word"] if name is None else name
        self._quoted[word := self._of_name(name)] = name
        return word

    def restored(self, code: str) -> str:
        """The code with each stand-in as the user wrote it."""
        return re.sub(rf"{self._prefix}\d+_", lambda m: self._written[m[0]], code)

    def variable(self, code: str) -> Variable:
        label = self._quoted.get(code) or self.restored(code)
        builder = TreeBuilder(label, self._names, self._quoted, self._texts)
        return Variable(label, builder.variable(code))

    def _of_name(self, name: str) -> str:
        # Python would read a keyword as such, and normalise letters beyond ASCII.
        if name.isascii() and name.isidentifier() and not keyword.iskeyword(name):
            return name
        is_word = re.fullmatch(r"[^\W\d][\w.]*", name)
        return self._new("name", name, name if is_word else f"`{name}`")

    def _new(self, kind: str, value: str, written: str) -> str:
        word = self._words.setdefault(
            (kind, value), f"{self._prefix}{len(self._words)}_"
        )
        self._written.setdefault(word, written)
        return word
