"""The Polyak–Ruppert average of Q, which π responds to and users read under the default steps.

Steps large enough to carry values across a long horizon leave Q too noisy to rank the actions.
"""

from typing import NamedTuple

import numpy as np

from asyncrl.jit import Records, compiled
from asyncrl.jit.lanes import add_product, if_at_least, load, store, width
from asyncrl.schedules import RoundedSteps


@compiled
class Average(NamedTuple):
    """A state's actions are averaged together, so that a drift in their level favours none."""

    step: RoundedSteps

    def update(self, row: Records, state_visits: float) -> None:
        Q, mean, kept = row.Q, row.mean_Q, 1 - self.step.at(state_visits)
        for i in range(0, len(Q), width(Q)):
            # An action that comes late, as it can in a log, has no past to be averaged with.
            share = if_at_least(load(row.visits, i), self.step.tables[0].youth, kept, 0.0)
            store(mean, i, add_product(load(Q, i), share, load(mean, i) - load(Q, i)))


@compiled
class LastIterate(NamedTuple):
    is_empty: bool = True  # Numba cannot call the method of a tuple with no fields

    def update(self, row: Records, state_visits: float) -> None:
        pass


def with_mean_Q(table: Records) -> Records:
    """`table`, in which `mean_Q` is another name for Q unless it is a field of its own."""
    fields = {"mean_Q": table.dtype.fields["Q"]} | dict(table.dtype.fields)
    formats, offsets = zip(*fields.values(), strict=True)
    layout = {
        "names": [*fields],
        "formats": formats,
        "offsets": offsets,
        "itemsize": table.itemsize,
    }
    return table.view(np.dtype(layout, align=True))  # type: ignore[call-overload]
