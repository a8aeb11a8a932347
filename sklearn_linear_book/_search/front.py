"""The names under which the plots and leave-one-out import the preprocessing."""

from .preprocessing import Preprocessing as Front
from .preprocessing import fit_preprocessing as fit_front
from .preprocessing import last_step

__all__ = ["Front", "fit_front", "last_step"]
