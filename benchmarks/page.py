"""Make the speed tables and chart from the results: `python -m benchmarks.page`."""

import re
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from . import chart, results
from .catalogue import GROUPS
from .results import Result
from .tables import header, line

ROOT = Path(__file__).parents[1]
CHART = ROOT / "docs/speed.svg"
COLUMNS = "Group|Case|Ours (s)|First fit (s)|Fastest peer|Peer (s)|Ratio|Limit (s)"

# A case is named by its group and the end of its title.
Name = tuple[str, str]


class Headline(NamedTuple):
    text: str
    cases: list[Name]
    held_aside: list[Name]


HEADLINES = [
    Headline(
        "Logit, 500,000 × 100, correlated or independent columns",
        [("tall-logit", "correlated"), ("tall-logit", "independent")],
        [],
    ),
    Headline(
        "A script's first logit, 500,000 or 50,000 × 100, against scikit-learn's "
        "defaults",
        [("first-logit", f"{rows} × 100, array") for rows in ("500,000", "50,000")],
        [],
    ),
    Headline(
        "Multinomial logit",
        [("small-multinomial", "mean")],
        [("aside-multinomial", "mean")],
    ),
    Headline(
        "Crammer-Singer SVM", [("linear-svm", "mean")], [("aside-linear-svm", "mean")]
    ),
    Headline(
        "RBF SVM, against `SVC`", [("rbf-svm", "mean")], [("aside-rbf-svm", "mean")]
    ),
    Headline("LDA, 500,000 × 100", [("lda", "classes")], []),
    Headline(
        "Ridge logit or Poisson from a frame of categories",
        [("frames", "mean")],
        [("aside-frames", "mean")],
    ),
    Headline(
        "Lasso logit path: tall, wide, text",
        [
            ("tall-lasso", "logit path, 200,000 × 100"),
            ("wide-lasso", "20,000"),
            ("wide-lasso", "news20"),
        ],
        [("aside-lasso", "mean")],
    ),
    Headline(
        "Choosing `C` by cross-validation",
        [("real-search", "mean")],
        [("aside-search", "mean")],
    ),
]


def in_order(measured):
    """The results, with the mean of each group that has all its figures."""
    for name, group in GROUPS.items():
        found = [
            measured[name, title] for title in group.cases if (name, title) in measured
        ]
        yield from found
        if group.has_mean and len(found) == len(group.cases):
            title = f"{found[0].title.partition(',')[0]}, geometric mean"
            mean = geometric_mean(float(result.ratio) for result in found)
            yield Result(name, title, ratio=f"{mean:.2f}")


def cells(result):
    def noted(seconds, note):
        return f"{seconds} ({note})" if note else seconds

    return [
        f"`{result.group}`",
        result.title,
        noted(result.ours, result.note),
        result.first_fit,
        result.peer,
        noted(result.peer_seconds, result.peer_note),
        result.ratio and f"{result.ratio}×",
        result.limit,
    ]


def speed_table(shown):
    """A group is named on its first line only, and an empty column is left out."""
    lines, previous = [], None
    for result in shown:
        group, *rest = cells(result)
        lines.append(["" if group == previous else group, *rest])
        previous = group
    columns = zip(COLUMNS.split("|"), *lines, strict=True)
    names, *lines = zip(*(column for column in columns if any(column[1:])), strict=True)
    return "\n".join([header(*names), *(line(*each) for each in lines)])


def ratios(measured):
    """The ratios by group and title, except for mere lower limits."""
    return [
        (result.group, result.title, float(result.ratio))
        for result in in_order(measured)
        if result.ratio and not result.peer_note
    ]


def named(measured, names):
    return [
        result
        for group, ending in names
        for result in in_order(measured)
        if result.group == group and result.title.endswith(ending)
    ]


def headline_results(measured):
    """The headlines' results. A mean comes after the cases of its group."""
    names = [name for each in HEADLINES for name in each.cases + each.held_aside]
    for group, ending in names:
        yield from named(measured, [(group, "" if ending == "mean" else ending)])


def losses(measured):
    """The cases in which a peer is faster, the worst first."""
    raced = [result for result in in_order(measured) if result.peer]
    return sorted(
        (result for result in raced if float(result.ratio) < 1),
        key=lambda result: float(result.ratio),
    )


def headline_table(measured):
    def figures(names):
        found = named(measured, names)
        return ", ".join(chart.label(float(result.ratio)) for result in found)

    lines = [header("Fit", "Faster by", "On sets held aside")]
    for text, cases, held_aside in HEADLINES:
        lines.append(line(text, figures(cases), figures(held_aside)))
    for worst in losses(measured)[:1]:
        ratio, is_aside = (
            chart.label(float(worst.ratio)),
            GROUPS[worst.group].is_held_aside,
        )
        cells = ("", ratio) if is_aside else (ratio, "")
        lines.append(line(f"The worst loss: {worst.title}", *cells))
    return "\n".join(lines)


def pages(measured):
    """The text that each page should have, with the tables between its marks."""
    tables = {
        "README.md": {"headlines": headline_table(measured)},
        "docs/benchmarks.md": {
            "speed": speed_table(headline_results(measured)),
            "losses": speed_table(losses(measured)),
        },
    }
    for name, by_mark in tables.items():
        text = (ROOT / name).read_text("utf-8")
        for mark, table in by_mark.items():
            start = f"<!-- {mark}: written by python -m benchmarks.page -->"
            found = re.search(f"{re.escape(start)}(.*?)<!-- end -->", text, re.DOTALL)
            if not found:
                raise ValueError(f"{name} needs the marks {start} and <!-- end -->")
            text = f"{text[: found.start(1)]}\n\n{table}\n\n{text[found.end(1) :]}"
        yield ROOT / name, text


def main():
    measured = results.load()
    for file, text in pages(measured):
        file.write_text(text, "utf-8", newline="\n")
    _, titles, values = zip(*ratios(measured), strict=True)
    chart.draw(titles, values, CHART)


if __name__ == "__main__":
    main()
