"""The data file that holds the speed table's figures, one case to a line."""

import csv
from pathlib import Path
from typing import NamedTuple

FILE = Path(__file__).with_name("results.csv")


class Result(NamedTuple):
    """Figures are text, rounded as they are published, and empty where there is none.

    `limit` is what the machine allows: one product of X with a vector for each pass
    over all rows, or one XᵀX for a direct fit. Times are in seconds. The ratio is taken
    before they are rounded. A note on the peer says that it stopped short, so that the
    ratio is only a lower limit.
    """

    group: str
    title: str
    ours: str = ""
    first_fit: str = ""
    peer: str = ""
    peer_seconds: str = ""
    ratio: str = ""
    limit: str = ""
    note: str = ""
    peer_note: str = ""


def load(file=FILE):
    """The results by group and title."""
    with file.open(encoding="utf-8", newline="") as lines:
        results = [Result(**fields) for fields in csv.DictReader(lines)]
    return {(result.group, result.title): result for result in results}


def save(result, file=FILE):
    """Add or replace one case, and leave the others as they are."""
    results = load(file) | {(result.group, result.title): result}
    draft = file.with_suffix(".tmp")  # Ctrl-C must not leave half a file
    with draft.open("w", encoding="utf-8", newline="") as lines:
        writer = csv.writer(lines, lineterminator="\n")
        writer.writerows([Result._fields, *sorted(results.values())])
    draft.replace(file)
