"""The model that environments, solvers and compiled learners share."""

from collections.abc import Callable, Hashable, Iterable, Sequence, Set
from dataclasses import dataclass, fields
from functools import cached_property
from types import ModuleType
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import ArrayLike
from scipy import sparse

from asyncrl import policies, validation, wrappers
from asyncrl.aliases import Environment, Matrix
from asyncrl.files import PathLike, archive, is_table
from asyncrl.files.header import Columns
from asyncrl.mdp import arrays, assembly, counts, labelled, npz_format, reachable, sampler
from asyncrl.mdp.transitions import Transitions
from asyncrl.trajectory import Trajectory


@dataclass(frozen=True, init=False, eq=False, repr=False)
class FiniteMDP:
    """An immutable, validated, finite Markov decision process.

    Args:
        P: dense `(S, A, S)`, or SciPy sparse `(S*A, S)` with row `s*A + a`.
        R: `(S,)`, `(S, A)`, `(S, A, S)`, or sparse like `P`.
        gamma: the discount, from 0 to 1.
        initial: a state or a distribution. By default uniform over the non-terminal states.
        terminal: states or a boolean mask. Entering one ends the episode, and its own row is
            ignored. By default the states whose actions all loop with reward 0.
        action_mask: boolean `(S, A)`; the rows of illegal actions are ignored.
        reward_std: the deviation of Gaussian noise on rewards; a number, `(S,)` or `(S, A)`.
        state_labels, action_labels: hashable names, which results and plots then use.

    >>> FiniteMDP([[[0.5, 0.5]], [[0, 1]]], R=[1, 0], gamma=0.9).terminal
    array([False,  True])
    """

    transitions: Transitions
    gamma: float
    initial: np.ndarray
    terminal: np.ndarray
    action_mask: np.ndarray
    reward_std: np.ndarray
    state_labels: Sequence[Hashable]
    action_labels: Sequence[Hashable]
    # The states that are terminal only because no row starts there, as a mistyped label would be.
    unlisted_states: Sequence[Hashable] = ()

    def __init__(
        self,
        P: Matrix,
        R: Matrix,
        gamma: float,
        initial: ArrayLike | None = None,
        terminal: ArrayLike | Set[int] | None = None,
        action_mask: ArrayLike | None = None,
        reward_std: ArrayLike = 0,
        *,
        state_labels: Iterable[Hashable] | None = None,
        action_labels: Iterable[Hashable] | None = None,
    ) -> None:
        gamma = validation.number("gamma", gamma, 0, 1)
        labels = state_labels, action_labels
        parts = assembly.assemble(P, R, initial, terminal, action_mask, reward_std, *labels)
        self.__setstate__(parts | {"gamma": gamma})

    @classmethod
    def from_env(cls, env: Environment, gamma: float | None = None) -> FiniteMDP:
        """The model of one of our environments, or of any with a toy-text `P` table.

        `gamma=None` means the model's own discount if it has one, else 0.99.
        """
        env = gym.make(env) if isinstance(env, str) else env
        if not hasattr(env, "observation_space") or hasattr(env, "num_envs"):
            raise TypeError(f"expected one environment or its id, not {type(env).__name__}")
        if reason := wrappers.why_table_is_wrong(env):
            raise ValueError(f"this environment's table is not its model: {reason}")
        core = wrappers.layers(env)[-1]
        if isinstance(getattr(core, "mdp", None), FiniteMDP):
            return core.mdp if gamma is None else core.mdp.with_gamma(gamma)
        if not hasattr(core, "P") or not isinstance(core.observation_space, Discrete):
            raise ValueError(f"{type(core).__name__} has no transition table `P` to read")
        return cls(**labelled.from_toy_text(core), gamma=0.99 if gamma is None else gamma)

    @classmethod
    def from_mdptoolbox(cls, P: Matrix, R: Matrix, gamma: float, **options: Any) -> FiniteMDP:
        """From pymdptoolbox's layout: one dense or sparse S×S matrix per action.

        A reward of −inf marks an illegal action.
        """
        return cls(**arrays.with_options(arrays.from_mdptoolbox(P, R), options), gamma=gamma)

    @classmethod
    def from_quantecon(cls, ddp: Any, **options: Any) -> FiniteMDP:
        """From a QuantEcon `DiscreteDP`, in any of its forms."""
        return cls(**arrays.with_options(arrays.from_quantecon(ddp), options))

    @classmethod
    def from_transitions(
        cls,
        transitions: Iterable[Sequence[Any]],
        gamma: float,
        initial: Any = None,
        terminal: Iterable[Hashable] | None = None,
        *,
        states: Iterable[Hashable] | None = None,
        actions: Iterable[Hashable] | None = None,
    ) -> FiniteMDP:
        """From rows `(state, action, next_state, probability, reward[, terminated])`.

        Labels are any hashable values, in the order of `states` and `actions` if given. An
        unlisted pair is illegal, and a state with no rows is terminal. `initial` is a label
        or a dict of probabilities.
        """
        arguments = labelled.from_rows(transitions, initial, terminal, states, actions)
        return cls(**arguments, gamma=gamma)

    @classmethod
    def from_function(
        cls,
        outcomes: Callable[[Any, Any], Iterable[Sequence[Any]]],
        actions: Iterable[Hashable] | Callable[[Any], Iterable[Hashable]],
        initial: Any,
        gamma: float,
        terminal: Iterable[Hashable] | Callable[[Any], bool] = (),
    ) -> FiniteMDP:
        """The states reachable from `initial` through `outcomes(state, action)`.

        That gives rows `(next_state, probability, reward[, terminated])`. `actions` and
        `terminal` are collections, or functions of the state.
        """
        rows = reachable.rows(outcomes, actions, initial, terminal)
        mdp = cls.from_transitions(rows, gamma, initial)
        vars(mdp)["unlisted_states"] = ()  # the function was asked about every state
        return mdp

    @classmethod
    def from_trajectory(cls, log: Trajectory, gamma: float) -> FiniteMDP:
        """The model of a Trajectory's counts. An action never taken in a state is illegal there."""
        return cls(**counts.from_trajectory(log), gamma=gamma)

    @classmethod
    def load(
        cls, path: PathLike, gamma: float | None = None, columns: Columns | None = None
    ) -> FiniteMDP:
        """Read a `.npz` or a table. `gamma` overrides the file's, and is needed if it has none.

        `columns` maps our names for a table's columns to the file's.
        """
        if is_table(path):
            arguments = _format_of(path).read(path, columns)
        elif columns is None:
            arguments = npz_format.read(path)
        else:
            raise ValueError(f"columns names the columns of a table, and {path} is not one")
        with archive.blame(path):
            if gamma is not None:
                arguments["gamma"] = gamma
            if arguments.get("gamma") is None:
                raise ValueError("the file gives no discount: pass gamma, or --gamma to a command")
            return cls(**arguments)

    def save(self, path: PathLike) -> None:
        """Write a `.npz` or a table, such as a `.csv`. What the format cannot hold is an error."""
        _format_of(path).write(path, self)

    def with_gamma(self, gamma: float) -> FiniteMDP:
        """The same model under another discount. Nothing is copied."""
        if validation.number("gamma", gamma, 0, 1) == self.gamma:
            return self
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), gamma=float(gamma))
        return twin

    @property
    def n_states(self) -> int:
        return len(self.state_labels)

    @property
    def n_actions(self) -> int:
        return len(self.action_labels)

    @property
    def uniform_policy(self) -> np.ndarray:
        """The table that picks evenly among the legal actions."""
        return policies.uniform(self.action_mask)

    @cached_property
    def R(self) -> np.ndarray:
        """The expected reward of each state and action."""
        lists = self.transitions
        expected = lists.total(lists.probabilities * lists.rewards)
        return validation.frozen(expected.reshape(self.action_mask.shape))

    @property
    def P(self) -> Matrix:
        """A sparse `(S*A, S)` copy of the probabilities. Terminal and illegal rows are empty."""
        matrix = self._matrix(self.transitions.probabilities).copy()
        matrix.sum_duplicates()
        return matrix

    @cached_property
    def continuation(self) -> Matrix:
        """Like `P`, with probability 0 on the transitions that end the episode. Read-only."""
        lists = self.transitions
        if not lists.terminated.any():
            return self._matrix(lists.probabilities)
        return self._matrix(validation.frozen(np.where(lists.terminated, 0.0, lists.probabilities)))

    @cached_property
    def can_end(self) -> np.ndarray:
        """Whether each state and action may end the episode."""
        return validation.frozen((self.end_probability > 0) & ~self.terminal[:, None])

    @cached_property
    def end_probability(self) -> np.ndarray:
        """The chance that each state and action ends the episode; 1 in terminal states."""
        lists, chances = self.transitions, np.zeros(self.action_mask.shape)
        if lists.terminated.any():
            chances = lists.total(lists.probabilities * lists.terminated).reshape(chances.shape)
        chances[self.terminal] = 1
        return validation.frozen(chances)

    @cached_property
    def sampler(self) -> sampler.Sampler:
        return sampler.build(self.transitions, self.initial, self.reward_std)

    def __repr__(self) -> str:
        return (
            f"FiniteMDP({self.n_states:,} states, {self.n_actions:,} actions, "
            f"{len(self.transitions.rewards):,} transitions, gamma={self.gamma:g})"
        )

    def __deepcopy__(self, memo: object) -> FiniteMDP:
        return self  # Gymnasium deep-copies the arguments of `make`

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, transitions=state["transitions"].frozen())
        for array in (self.initial, self.terminal, self.action_mask, self.reward_std):
            validation.frozen(array)

    def _matrix(self, data: np.ndarray) -> Matrix:
        parts = (data, self.transitions.next_states, self.transitions.offsets)
        return sparse.csr_array(parts, shape=(self.action_mask.size, self.n_states))


def _format_of(path: PathLike) -> ModuleType:
    if is_table(path):
        from asyncrl.mdp import csv_format  # pandas is slow to import

        return csv_format
    return npz_format
