"""The result of `summary`, as text, as HTML and as a DataFrame."""

from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

from .._data.matrix import Array


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """What :func:`summary` found.

    Arrays have one entry per term, the intercept first. For more than two classes
    they have one row for each of ``classes``.

    Attributes
    ----------
    title : str
    terms : list of str
    classes : ndarray or None
        The classes that are set against ``reference``.
    reference : label or None
    coef, stderr, statistic, pvalue : ndarray
    conf_int : ndarray
        The shape of ``coef``, with a last axis for the two limits.
    status : ndarray of str
        ``"aliased"`` or ``"separated"`` where a term has NaN for that reason.
    level : float
    distribution : {"z", "t"}
    ratio_name : {"odds_ratio", "rate_ratio", "exp_coef"}
        What ``exp(coef)`` is.
    n_observations : float
        The sum of the weights.
    df_resid, dispersion, loglik, deviance, aic, bic : float
        AIC and BIC count an estimated dispersion as a parameter.
    notes : list of str
    """

    title: str
    terms: list[str]
    classes: Array | None
    reference: Any
    coef: Array
    stderr: Array
    statistic: Array
    pvalue: Array
    conf_int: Array
    status: Array
    level: float
    distribution: str
    ratio_name: str
    n_observations: float
    df_resid: float
    dispersion: float
    loglik: float
    deviance: float
    aic: float
    bic: float
    notes: list[str]

    def to_frame(self, exponentiate: bool = False) -> Any:
        """Return a pandas DataFrame, indexed by term or by class and term.

        Parameters
        ----------
        exponentiate : bool, default=False
            Give odds or rate ratios, and their limits, in place of coefficients.
            ``stderr`` stays that of the coefficient.

        Returns
        -------
        frame : DataFrame
        """
        import pandas as pd

        index = pd.Index(self.terms, name="term")
        if self.coef.ndim == 2:
            index = pd.MultiIndex.from_product(
                [self.classes, index], names=["class", "term"]
            )
        columns = self._columns()
        if exponentiate:
            with np.errstate(over="ignore"):
                for name in ("coef", "lower", "upper"):
                    columns[name] = np.exp(columns[name])
        frame = pd.DataFrame(columns | {"status": self.status.ravel()}, index=index)
        return (
            frame.rename(columns={"coef": self.ratio_name}) if exponentiate else frame
        )

    def __repr__(self) -> str:
        rows = [[_one_line(cell) for cell in row] for row in self._cells()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        n_labels = self.coef.ndim
        lines = [
            "  ".join(
                cell.ljust(width) if place < n_labels else cell.rjust(width)
                for place, (cell, width) in enumerate(zip(row, widths, strict=True))
            ).rstrip()
            for row in rows
        ]
        above, below = (map(_one_line, part) for part in (self._heading(), self.notes))
        return "\n".join([*above, "", *lines, "", *below])

    def _repr_html_(self) -> str:
        def row(cells: list[str], tag: str) -> str:
            inner = "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells)
            return f"<tr>{inner}</tr>"

        def paragraph(lines: list[str]) -> str:
            return f"<p>{'<br>'.join(map(escape, lines))}</p>"

        header, *body = self._cells()
        rows = "".join(row(cells, "td") for cells in body)
        table = (
            f"<table><thead>{row(header, 'th')}</thead><tbody>{rows}</tbody></table>"
        )
        # The classes keep a notebook from reading "$" in a name as mathematics.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"{paragraph(self._heading())}{table}{paragraph(self.notes)}</div>"
        )

    def _columns(self) -> dict[str, Array]:
        return {
            "coef": self.coef.ravel(),
            "stderr": self.stderr.ravel(),
            "statistic": self.statistic.ravel(),
            "pvalue": self.pvalue.ravel(),
            "lower": self.conf_int[..., 0].ravel(),
            "upper": self.conf_int[..., 1].ravel(),
        }

    def _heading(self) -> list[str]:
        title = self.title
        if self.classes is not None:
            subject = "each class" if self.coef.ndim == 2 else str(self.classes[0])
            title += f": {subject} against {self.reference}"
        figures = {
            "observations": self.n_observations,
            "log-likelihood": self.loglik,
            "deviance": self.deviance,
            "AIC": self.aic,
            "BIC": self.bic,
        }
        known = (f"{k} {v:.7g}" for k, v in figures.items() if not np.isnan(v))
        return [title, ", ".join(known)]

    def _cells(self) -> list[list[str]]:
        tail = 50 * (1 - self.level)
        header = ["term", "coef", "stderr", self.distribution, "p"]
        header += [f"{tail:.4g}%", f"{100 - tail:.4g}%"]
        numbers = list(self._columns().values())
        if self.ratio_name != "exp_coef":
            header.append(self.ratio_name.replace("_", " "))
            numbers.append(np.exp(np.minimum(numbers[0], 700)))
        labels = [[term] for term in self.terms]
        if self.classes is not None and self.coef.ndim == 2:
            header.insert(0, "class")
            labels = [[str(k), term] for k in self.classes for term in self.terms]
        rows = zip(labels, np.transpose(numbers), self.status.ravel(), strict=True)
        return [[*header, ""]] + [
            [*label, *("" if np.isnan(v) else f"{v:.4g}" for v in values), str(status)]
            for label, values, status in rows
        ]


def _one_line(text: str) -> str:
    """Control characters in a name would move the cursor; show them as escapes."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
