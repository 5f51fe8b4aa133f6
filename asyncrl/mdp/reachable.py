"""Models given as a function, whose states are found by following it from the start."""

import sys
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any

from asyncrl.mdp.labelled import Row, complete

# Past any of these, the function counts as endless.
MAX_STATES = 3_000_000
MAX_TRANSITIONS = 20_000_000
MAX_LABEL_BYTES = 2**29
_ROWS_PER_CHECK = 1024


def rows(
    outcomes: Callable[[Any, Any], Iterable[Row]],
    actions: Iterable[Hashable] | Callable[[Any], Iterable[Hashable]],
    initial: Any,
    terminal: Iterable[Hashable] | Callable[[Any], bool],
) -> Iterator[Row]:
    """The rows of every state that can be reached from `initial`. A long search shows a bar."""
    from tqdm.auto import tqdm

    actions_in = actions if callable(actions) else lambda _, fixed=tuple(actions): fixed
    is_terminal = terminal if callable(terminal) else set(terminal).__contains__
    queue = deque(initial if isinstance(initial, Mapping) else [initial])
    seen, n_rows, n_bytes = set(queue), 0, 0
    with tqdm(desc="exploring", unit=" transitions", unit_scale=True, delay=2, leave=False) as bar:
        while queue:
            state = queue.popleft()
            for action in () if is_terminal(state) else actions_in(state):
                for outcome in outcomes(state, action):
                    row = complete((state, action, *outcome))
                    yield row
                    if row[2] not in seen and row[3] != 0 and not row[5]:
                        seen.add(row[2])
                        queue.append(row[2])
                        n_bytes += sys.getsizeof(row[2])
                    n_rows += 1
                    if n_rows % _ROWS_PER_CHECK == 0:
                        bar.update(_ROWS_PER_CHECK)
                        _check_size(len(seen), n_rows, n_bytes, state)


def _check_size(n_states: int, n_rows: int, n_bytes: int, state: Hashable) -> None:
    if n_bytes > MAX_LABEL_BYTES:
        excess = f"the labels of {n_states:,} states fill {MAX_LABEL_BYTES // 2**20} MiB"
    elif n_states > MAX_STATES:
        excess = f"more than {MAX_STATES:,} states can be reached, such as {state!r:.80}"
    elif n_rows > MAX_TRANSITIONS:
        excess = f"there are more than {MAX_TRANSITIONS:,} transitions, the last from {state!r:.80}"
    else:
        return
    raise ValueError(f"{excess}: bound the states and outcomes, or build a sparse P instead")
