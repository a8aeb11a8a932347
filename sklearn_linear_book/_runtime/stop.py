"""What an iterative solver reports."""

from enum import Enum


class Stop(Enum):
    """Why the iterations ended."""

    CONVERGED = "converged"
    MAX_ITER = "max_iter"
    STALLED = "stalled"  # No step made progress, though the tolerance was not met.
    SEPARATED = "separated"  # The data are separated, so there is no finite optimum.
    CALLBACK = "callback"  # A callback of the user asked to stop.
