"""Time the estimators beside their fastest peers, and save each case's result."""

import argparse
import sys
from functools import partial

import numpy as np

from . import (
    ablate,
    accuracy,
    cluster,
    footprint,
    imbalance,
    inference,
    invariance,
    page,
    results,
    search,
    sweep,
)
from .catalogue import GROUPS, select
from .datasets import MissingData
from .tables import print_header, print_line
from .timing import Timing, best_time, excess, is_close, machine_limit, race, timed

STUDIES = {
    "ablate": ablate.main,
    "uneven-ridge": invariance.uneven_ridge,
    "empty-columns": invariance.empty_columns,
    "accuracy": accuracy.main,
    "imbalance": imbalance.main,
    "inference": inference.main,
    "leave-one-out": search.leave_one_out,
    "memory": footprint.memory,
    "start-up": footprint.start_up,
    "sweep": sweep.logit,
    "svm-sweep": sweep.svm,
    "parquet": cluster.parquet,
    "scaling": cluster.scaling,
    "svm-on-dask": cluster.svm,
}

log = partial(print, file=sys.stderr, flush=True)


def shortfall(case, timing):
    return "" if is_close(case, timing) else f"ends {timing.excess:.1e} above"


def measure(case, favourite):
    """The figures of a `Result`."""
    first, model = timed(case.ours)
    figures = {"first_fit": f"{first:.3g}"}
    if case.peers:
        best, peer = race(case, log, favourite)
        figures |= {
            "peer": peer.name,
            "peer_seconds": f"{peer.seconds:.3g}",
            "peer_note": shortfall(case, peer),
            "ratio": f"{peer.seconds / best:.2f}",
        }
    else:
        best = best_time(case.ours)
    if case.tall_X is not None:
        figures["limit"] = f"{machine_limit(case.tall_X, model):.3g}"
    notes = [
        shortfall(case, Timing("ours", best, excess(case, model))),
        "" if np.all(getattr(model, "converged_", True)) else "not converged",
        case.note() if case.note else "",
        case.remark(model) if case.remark else "",
    ]
    return figures | {"ours": f"{best:.3g}", "note": "; ".join(filter(None, notes))}


def run_case(group, title, file):
    log(title)
    case = GROUPS[group].cases[title]()
    earlier = results.load().get((group, title))
    with case.resources:
        figures = measure(case, earlier.peer if earlier else "")
    result = results.Result(group, title, **figures)
    print_line(*page.cells(result))
    if file:
        results.save(result, file)


def run_or_skip(name, work):
    try:
        work()
    except (MissingData, ModuleNotFoundError) as reason:
        log(f"Skipped {name}: {reason}.")


def main(arguments=None, file=results.FILE):
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog=f"Groups: {', '.join(GROUPS)}. Studies, which are printed and not "
        f"saved: {', '.join(STUDIES)}.",
    )
    parser.add_argument(
        "names",
        nargs="*",
        help="a group; group:text, for its cases with that text in their titles; "
        "or a study. By default, every group",
    )
    parser.add_argument("--list", action="store_true", help="only name the cases")
    parser.add_argument("--no-save", action="store_true", help="only print the results")
    options = parser.parse_args(arguments)
    names = options.names or list(GROUPS)
    try:
        cases = [case for name in names if name not in STUDIES for case in select(name)]
    except ValueError as error:
        parser.error(str(error))
    if options.list:
        for group, title in cases:
            print(f"{group}:{title}")
        return
    if cases:
        print_header(*page.COLUMNS.split("|"))
    for group, title in cases:
        run_or_skip(
            title, partial(run_case, group, title, None if options.no_save else file)
        )
    for name in names:
        if name in STUDIES:
            run_or_skip(name, STUDIES[name])


if __name__ == "__main__":
    main()
