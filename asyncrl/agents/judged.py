"""The part of an agent that says how far from converged it is."""

import math
from typing import NoReturn

import numpy as np

from asyncrl import assumptions, validation
from asyncrl.agents.core import Core, DivergenceError
from asyncrl.aliases import Arrays
from asyncrl.assumptions import Finding
from asyncrl.exact import NotConvergedError
from asyncrl.schedules import PowerLaw


class Judged:
    core: Core
    timescales: tuple[str, str] | None = None  # the slow and the fast step, if they must differ
    needs_square_summable = True
    _rate = math.nan  # steps a second, in the last call

    def errors(self) -> dict[str, float]:
        """The distances from the exact answer, as logged under `exact/`. Needs a known model."""
        errors = self.core.errors(self._parameters())
        return {name: float(error) for name, error in errors.items()}

    def summary(self) -> str:
        """The steps taken, and whether the run has converged where that can be known."""
        rate = "" if math.isnan(self._rate) else f" at {self._rate:,.0f} a second"
        return f"{type(self).__name__}: {self.num_timesteps:,} steps{rate}\n{self.verdict()[1]}"

    def verdict(self) -> tuple[bool | None, str]:
        """Whether the run has converged, or None if that cannot be known, and why in words."""
        self._check_finite()
        try:
            converged, figures = self.core.judge()
        except (ValueError, NotConvergedError) as error:
            return None, f"convergence unknown: {error}"
        return bool(converged), f"{'converged' if converged else 'NOT converged'}: {figures}"

    def assumptions(self) -> list[Finding]:
        """The conditions for convergence that need no model. `asyncrl.check` adds the rest."""
        steps = self.effective_steps
        found = [assumptions.step_size(*step, self.needs_square_summable) for step in steps.items()]
        if self.timescales:
            slow, fast = ((name, steps[name]) for name in self.timescales)
            found.append(assumptions.timescales(slow, fast))
        return found

    @property
    def step_sizes(self) -> dict[str, PowerLaw]:
        """Each schedule, by the name of its argument."""
        return dict(self.core.steps)

    @property
    def effective_steps(self) -> dict[str, PowerLaw]:
        """`step_sizes` as they act, with any scaling by the features and weights applied."""
        return self.core.effective_steps()

    @property
    def num_timesteps(self) -> int:
        return self.core.num_timesteps

    def _parameters(self) -> Arrays:
        parameters = self.core.parameters()
        if not all(np.isfinite(array).all() for array in parameters.values()):
            self._diverged()
        return {name: validation.frozen(array) for name, array in parameters.items()}

    def _check_finite(self) -> None:
        if not self.core.is_healthy():
            self._diverged()

    def _diverged(self) -> NoReturn:
        raise DivergenceError(
            f"{type(self).__name__} diverged by step {self.num_timesteps:,}; "
            f"most likely {self.core.likely_cause}"
        )
