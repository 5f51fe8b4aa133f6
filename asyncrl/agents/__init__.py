"""The learners. Each one's file states its rule, its source, and when it converges."""

from typing import Any

from asyncrl.agents.actor_critic import ActorCritic
from asyncrl.agents.double_q_learning import DoubleQLearning
from asyncrl.agents.dyna import Dyna
from asyncrl.agents.emphatic_td import EmphaticTD
from asyncrl.agents.expected_sarsa import ExpectedSarsa
from asyncrl.agents.greedy_gq import GreedyGQ
from asyncrl.agents.gtd2 import GTD2
from asyncrl.agents.linear_actor_critic import LinearActorCritic
from asyncrl.agents.lstd import LSTD
from asyncrl.agents.q_learning import QLearning
from asyncrl.agents.sarsa import Sarsa
from asyncrl.agents.td import TD
from asyncrl.agents.tdc import TDC
from asyncrl.agents.tdrc import TDRC
from asyncrl.aliases import Environment
from asyncrl.files import PathLike, archive
from asyncrl.frames.fields import Field, per_feature, per_pair, per_run, per_state, per_stream
from asyncrl.frames.prediction.sample import Sample
from asyncrl.frames.tabular.visit import Visit
from asyncrl.objectives import Objective
from asyncrl.training.agent import Agent, DivergenceError
from asyncrl.training.control import ControlAgent
from asyncrl.training.prediction import PredictionAgent

LEARNERS: dict[str, type[Agent]] = {
    "actor-critic": ActorCritic,
    "dyna": Dyna,
    "q-learning": QLearning,
    "double-q-learning": DoubleQLearning,
    "sarsa": Sarsa,
    "expected-sarsa": ExpectedSarsa,
    "linear-actor-critic": LinearActorCritic,
    "greedy-gq": GreedyGQ,
    "tdc": TDC,
    "td": TD,
    "gtd2": GTD2,
    "tdrc": TDRC,
    "emphatic-td": EmphaticTD,
    "lstd": LSTD,
}


def load(path: PathLike, env: Environment = None, **overrides: Any) -> Agent:
    """Load a checkpoint of whichever built-in learner it holds."""
    name = archive.read(path, "checkpoint")[0].get("class")
    for learner in LEARNERS.values():
        if learner.__name__ == name:
            return learner.load(path, env, **overrides)
    raise ValueError(f"{path} holds a {name}, which is not built in: use that class's own load")


__all__ = [
    "GTD2",
    "LEARNERS",
    "LSTD",
    "TD",
    "TDC",
    "TDRC",
    "ActorCritic",
    "Agent",
    "ControlAgent",
    "DivergenceError",
    "DoubleQLearning",
    "Dyna",
    "EmphaticTD",
    "ExpectedSarsa",
    "Field",
    "GreedyGQ",
    "LinearActorCritic",
    "Objective",
    "PredictionAgent",
    "QLearning",
    "Sample",
    "Sarsa",
    "Visit",
    "load",
    "per_feature",
    "per_pair",
    "per_run",
    "per_state",
    "per_stream",
]
