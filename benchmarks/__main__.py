"""Time the estimators beside their fastest peers, and print a Markdown table."""

import argparse
import sys
from functools import partial
from statistics import geometric_mean

from . import accuracy, cluster, ecoc, imbalance, logit, regression, svm, sweep
from .datasets import MissingData
from .tables import print_header, print_line
from .timing import Timing, best_time, excess, fastest_peer, is_close, peak_bytes, timed

ROWS = {
    1: (partial(logit.tall, 0.9), "6×"),
    2: (partial(logit.tall, 0.0), "2.5×"),
    3: (logit.multinomial, "mean 2.5×, each 1×"),
    4: (logit.text, "2×"),
    5: (logit.grid_search, "1×"),
    6: (regression.glms, "4×"),
    7: (regression.least_squares, "8×; 1.2×"),
    8: (regression.lda, "20×; 4×"),
    9: (svm.standardised, "mean 6×, each 1.5×"),
    10: (svm.unscaled, "100×"),
    11: (svm.text, "2×"),
    12: (svm.kernel, "0.5×"),
    13: (ecoc.one_vs_one, "3×; default 0.33×"),
    14: (ecoc.over_lda, "10×"),
    15: (cluster.logit, "3×"),
}
STUDIES = {
    "accuracy": accuracy.main,
    "imbalance": imbalance.main,
    "limits": sweep.machine_limits,
    "sweep": sweep.logit,
    "svm-sweep": sweep.svm,
    "parquet": cluster.parquet,
    "scaling": cluster.scaling,
}
COLUMNS = "Row|Work|Ours (s)|First fit (s)|Fastest peer|Peer (s)|Ratio|Target|Memory"

log = partial(print, file=sys.stderr, flush=True)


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
    choices = [*map(str, ROWS), *STUDIES]
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(choices)}")
    names = parser.parse_args().names or list(map(str, ROWS))
    if unknown := set(names) - set(choices):
        parser.error(f"there is no {min(unknown)}; choose from {', '.join(choices)}")
    if set(names) - set(STUDIES):
        print_header(*COLUMNS.split("|"))
    for name in names:
        try:
            STUDIES[name]() if name in STUDIES else run_row(int(name))
        except MissingData as reason:
            log(f"Skipped {name}: {reason}.")


if __name__ == "__main__":
    main()
