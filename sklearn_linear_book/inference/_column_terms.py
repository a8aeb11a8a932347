"""Which terms `anova` drops with each input column, and whether that tests it alone."""

from dataclasses import replace

import numpy as np

from .._data.arrays import Array
from ._inputs import Inputs, n_sources


def terms_to_drop(inputs: Inputs) -> tuple[list[Array], Array]:
    """For each input column, its columns of the design, and whether it is mixed.

    A column is dropped with its interactions. That tests it alone if each of its
    partners keeps a main effect. Otherwise it is mixed, as among principal components:
    a partner would go too, and that one's effect be credited to this column.
    """
    feeds = inputs.feeds
    is_mixed = np.zeros(len(feeds), bool)
    if not any(map(inputs.is_shared, range(len(feeds)))):
        return feeds, is_mixed

    # An imputer reads other columns to fill a gap, which does not make the filled
    # column theirs. So a term goes with the columns that move it in complete rows, and
    # only one that is constant there, such as a flag for a gap, with all that move it.
    direct = replace(inputs, probe=inputs.probe.without_gaps()).feeds
    varying = np.concatenate(direct)
    dropped = [
        np.union1d(own, np.setdiff1d(fed, varying))
        for own, fed in zip(direct, feeds, strict=True)
    ]

    is_shared = n_sources(direct) > 1
    lacks_main_effect = [bool(is_shared[own].all()) for own in direct]
    for partner in np.flatnonzero(lacks_main_effect):
        is_partners = np.isin(np.arange(len(is_shared)), direct[partner])
        shares_a_term = np.array([is_partners[own].any() for own in direct])
        shares_a_term[partner] = False
        is_mixed |= shares_a_term
    return dropped, is_mixed
