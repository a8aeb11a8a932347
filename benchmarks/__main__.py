"""Time the estimators beside their fastest peers, and print a Markdown table."""

import argparse
import sys
from functools import partial
from statistics import geometric_mean

from . import logit, svm
from .datasets import MissingData
from .timing import Timing, best_time, excess, fastest_peer, is_close, peak_bytes, timed

ROWS = {
    1: (partial(logit.tall, 0.9), "6×"),
    2: (partial(logit.tall, 0.0), "2.5×"),
    3: (logit.multinomial, "mean 2.5×, each 1×"),
    4: (logit.text, "2×"),
    5: (logit.grid_search, "1×"),
    9: (svm.standardised, "mean 6×, each 1.5×"),
    10: (svm.unscaled, "100×"),
    11: (svm.text, "2×"),
    12: (svm.kernel, "0.5×"),
}
COLUMNS = "Row|Work|Ours (s)|First fit (s)|Fastest peer|Peer (s)|Ratio|Target|Memory"

log = partial(print, file=sys.stderr, flush=True)


def print_line(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def seconds(case, timing):
    mark = "" if is_close(case, timing) else f" (ends {timing.excess:.1e} above)"
    return f"{timing.seconds:.3g}{mark}"


def run_row(number):
    cases, target = ROWS[number]
    ratios = []
    for case in cases():
        log(case.name)
        first, model = timed(case.ours)
        ours = Timing("ours", best_time(case.ours), excess(case, model))
        peer = fastest_peer(case, log)
        ratios.append(peer.seconds / ours.seconds)
        memory = ""
        if case.data_bytes:
            memory = f"{peak_bytes(case.ours) / case.data_bytes:.2f} X"
        times = (seconds(case, ours), f"{first:.3g}", peer.name, seconds(case, peer))
        print_line(number, case.name, *times, f"{ratios[-1]:.1f}×", target, memory)
    if target.startswith("mean"):
        mean = f"{geometric_mean(ratios):.1f}×"
        print_line(number, "Geometric mean", "", "", "", "", mean, target, "")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, help=f"any of {list(ROWS)}")
    rows = parser.parse_args().rows or list(ROWS)
    if unknown := set(rows) - set(ROWS):
        parser.error(f"no row {min(unknown)}; choose from {list(ROWS)}")
    print_line(*COLUMNS.split("|"))
    print_line(*["---"] * len(COLUMNS.split("|")))
    for number in rows:
        try:
            run_row(number)
        except MissingData as reason:
            log(f"Row {number} skipped: {reason}.")


if __name__ == "__main__":
    main()
