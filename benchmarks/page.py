"""Make the speed tables and chart from the results: `python -m benchmarks.page`."""

import re
from pathlib import Path
from statistics import geometric_mean

from . import chart, results
from .catalogue import GROUPS
from .results import Result
from .tables import header, line

ROOT = Path(__file__).parents[1]
CHART = ROOT / "docs/speed.svg"
COLUMNS = "Group|Case|Ours (s)|First fit (s)|Fastest peer|Peer (s)|Ratio|Limit (s)"
# The README's lines. Each ratio is named by its group and the end of its title.
HEADLINES = {
    "Logit, 500,000 × 100, correlated or independent columns": [
        ("tall-logit", "correlated"),
        ("tall-logit", "independent"),
    ],
    "A script's first logit, 500,000 or 50,000 × 100, against scikit-learn's "
    "defaults": [
        ("first-logit", "500,000 × 100, array"),
        ("first-logit", "50,000 × 100, array"),
    ],
    "Multinomial logit, geometric mean of five sets": [("small-multinomial", "mean")],
    "Crammer-Singer SVM, geometric mean of five real sets": [("linear-svm", "mean")],
    "RBF SVM against `SVC`, geometric mean of five real sets": [("rbf-svm", "mean")],
    "LDA, 500,000 × 100": [("lda", "classes")],
    "Ridge logit or Poisson from a frame of categories: adult, flights, mtpl": [
        ("frames", "adult"),
        ("frames", "tailnum"),
        ("frames", "mtpl"),
    ],
    "Lasso logit path, 200,000 × 100": [("tall-lasso", "logit path, 200,000 × 100")],
    "Choosing `C` by cross-validation, 200,000 × 100; geometric mean of six "
    "real sets": [
        ("tall-search", "C, 200,000 × 100"),
        ("real-search", "mean"),
    ],
}


def in_order(measured, held_aside=False):
    """One table's results, with the mean of each group that has all its figures."""
    for name, group in GROUPS.items():
        if group.is_held_aside != held_aside:
            continue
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
    """The main table's ratios by group and title, except for mere lower limits."""
    return [
        (result.group, result.title, float(result.ratio))
        for result in in_order(measured)
        if result.ratio and not result.peer_note
    ]


def headline_table(measured):
    lines, known = [header("Fit", "Faster by")], ratios(measured)
    for headline, sources in HEADLINES.items():
        figures = [
            chart.label(ratio)
            for name, ending in sources
            for group, title, ratio in known
            if group == name and title.endswith(ending)
        ]
        if len(figures) == len(sources):
            lines.append(line(headline, ", ".join(figures)))
    _, title, ratio = min(known, key=lambda each: each[2])
    return "\n".join([*lines, line(f"The worst: {title}", chart.label(ratio))])


def pages(measured):
    """The text that each page should have, with the tables between its marks."""
    tables = {
        "README.md": {"headlines": headline_table(measured)},
        "docs/benchmarks.md": {
            "speed": speed_table(in_order(measured)),
            "held aside": speed_table(in_order(measured, held_aside=True)),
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
