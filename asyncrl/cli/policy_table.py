"""A policy in a table: the columns state and action, and optionally probability."""

from collections.abc import Hashable, Sequence

import numpy as np

from asyncrl import policies, validation
from asyncrl.files import PathLike, labels
from asyncrl.files.header import Header
from asyncrl.files.tables import Table
from asyncrl.mdp import FiniteMDP

_LABELLED = ("state", "action")
type ByLabel = dict[Hashable, dict[Hashable, float]]
_NAMES = {"state": ("s", "obs"), "action": ("a",), "probability": ("p", "prob"), "state_rows": ()}


class PolicyTable:
    """A row with an empty action is skipped, as `solve` writes for a terminal state."""

    def __init__(self, path: PathLike) -> None:
        self._table = table = Table.read(path, Header(_NAMES, _LABELLED), _LABELLED)
        self._acts = acts = ~table.blanks("action")
        if (bad := table.blanks("state") & acts).any():
            table.refuse(bad, "state is missing")
        self._cells = {
            name: [labels.from_text(cell) for cell in table.texts(name)]
            for name in ("state", "action")
        }
        for name, cells in self._cells.items():
            table.check_spelling(list(cells), [name])
        has_chances = "probability" in table
        chances = table.numbers("probability", optional=~acts) if has_chances else acts * 1.0
        table.check_decimal_marks()
        self.by_label: ByLabel = {}
        for row in np.flatnonzero(acts):
            entry = self.by_label.setdefault(self._cells["state"][row], {})
            action = self._cells["action"][row]
            entry[action] = entry.get(action, 0) + chances[row]
        totals = np.array([sum(self.by_label.get(x, {}).values()) for x in self._cells["state"]])
        if (bad := acts & (np.abs(totals - 1) > validation.SUM_TOLERANCE)).any():
            table.refuse(bad, f"this state's probabilities sum to {totals[bad][0]:.6g}, not 1")

    def as_array(self, mdp: FiniteMDP | None) -> np.ndarray:
        """With a model, cells are its labels; without one, numbers."""
        states = self._labels("state", mdp.state_labels if mdp else None)
        actions = self._labels("action", mdp.action_labels if mdp else None)
        validation.fits_in_memory(
            f"a policy for {len(states):,} states", 32.0 * len(states) * len(actions)
        )
        return policies.from_dict("the policy", {**self.by_label}, states, actions)

    def n_source_rows(self) -> int | None:
        """The length of the log that `improve` made this policy from."""
        if "state_rows" not in self._table:
            return None
        rows = np.nan_to_num(self._table.numbers("state_rows", optional=True))
        return int(sum(dict(zip(self._cells["state"], rows, strict=True)).values()))

    def _labels(self, name: str, known: Sequence[Hashable] | None) -> Sequence[Hashable]:
        cells = self._cells[name]
        if known is None:
            known = range(
                max((x for x in cells if isinstance(x, int) and x < 2**31), default=0) + 1
            )
        found = np.zeros(len(cells), np.int64)
        found[self._acts] = labels.find((cells[i] for i in np.flatnonzero(self._acts)), known)
        if (found < 0).any():
            self._table.refuse(found < 0, f"unknown {name} {str(cells[found.argmin()])!r}")
        return known
