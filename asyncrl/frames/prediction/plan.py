"""The steps of a prediction learner; and if none was given, its basis and its clocks too."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from asyncrl.frames.linear.encoding import Encoding
from asyncrl.frames.prediction import basis, default_steps
from asyncrl.frames.prediction.basis import Basis
from asyncrl.frames.prediction.default_steps import Scales
from asyncrl.problem import Problem
from asyncrl.schedules import PowerLaw, Step, as_schedule


class Method(NamedTuple):
    """What a learner tells the frame about its rule."""

    default_steps: Callable[[Scales], Mapping[str, PowerLaw]]
    is_emphatic: bool
    is_quadratic: bool
    extends_td: bool  # θ moves as in TD while w is 0, which is stable on one-hot features
    is_gradient: bool  # it descends the MSPBE, which is stable in any basis


class Plan(NamedTuple):
    steps: dict[str, PowerLaw]
    encoding: Encoding  # the user's features
    working: Encoding  # those that the rule sees
    is_default: bool
    basis: Basis | None = None  # from the one to the other, if they differ
    is_table: bool = False  # the working features are one-hot, and the start is warm
    has_feature_clocks: bool = False
    delays_w: bool = False


def make_plan(
    method: Method,
    given: Mapping[str, Step | None],
    scales: Scales,
    problem: Problem,
    has_memory: bool,
) -> Plan:
    """A trace mixes the features of many steps, so `has_memory` keeps them on one clock."""
    encoding, is_default = scales.encoding, bool(given) and all(s is None for s in given.values())
    scales, defaults = scales._replace(is_averaged=is_default), method.default_steps
    table = change = None
    if is_default and encoding.matrix is not None and encoding.norms.any():
        table = change = _as_table(method, encoding)
        if not table and method.is_gradient:
            change, scales = basis.conditioned(encoding), scales._replace(is_conditioned=True)
    if change:
        scales = scales._replace(encoding=Encoding(change.features, problem, False))
    has_clocks, delays_w = bool(table) and not has_memory, bool(table) and method.is_gradient
    usual: Mapping[str, PowerLaw] = {}
    if has_clocks:
        usual = default_steps.for_feature_clocks(problem.gamma)
    elif delays_w:
        usual = default_steps.for_gradient_methods(scales, power=1)
    elif None in given.values():
        usual = defaults(scales)
    steps = {name: as_schedule(name, step, usual.get(name)) for name, step in given.items()}
    features = (encoding, scales.encoding)
    return Plan(steps, *features, is_default, change, bool(table), has_clocks, delays_w)


def _as_table(method: Method, encoding: Encoding) -> Basis | None:
    """Plain TD keeps features that overlap, so that where it is unstable the user sees it."""
    if not method.extends_td:
        return None
    table = basis.of_groups(encoding)
    return table or (basis.of_distinct_rows(encoding) if method.is_gradient else None)
