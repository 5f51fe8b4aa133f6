"""A sweep's learning curves, and the tables made from them."""

from __future__ import annotations  # or inspect.signature would need what is imported lazily

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from asyncrl import validation
from asyncrl.aliases import Arrays
from asyncrl.experiments import store
from asyncrl.experiments.plan import RETURNS, Batch
from asyncrl.files import PathLike

if TYPE_CHECKING:
    from pandas import DataFrame

_HEADLINES = ("rmspbe", "relative_regret", "policy_loss", *RETURNS)


class SweepResult:
    """`curves[metric]` has the axes setting, seed and step.

    A diverged run is infinitely bad from then on, and makes its setting's mean so too. In a
    user's own metric it is NaN. If they were kept, `parameters[setting][seed]` has a run's final
    arrays by name, at the same positions.
    """

    def __init__(self, description: dict[str, Any], batches: list[Batch]) -> None:
        self.settings: list[dict[str, Any]] = description["settings"]
        self.seeds: list[int] = description["seeds"]
        self.steps = np.array(description["steps"])
        shape = (len(self.settings), len(self.seeds))
        self.diverged, done = np.zeros((2, *shape), bool)
        self.curves: dict[str, np.ndarray] = {}
        self.own_metrics: list[str] = description.get("metrics", [])
        self.parameters: list[list[Arrays]] = []
        if any(batch.parameters for batch in batches):
            self.parameters = [[{} for _ in self.seeds] for _ in self.settings]
        for batch in batches:
            where = np.unravel_index(batch.runs, shape)
            self.diverged[where], done[where] = batch.diverged, True
            for setting, seed, arrays in zip(*where, batch.parameters, strict=False):
                self.parameters[setting][seed] = arrays
            for name, curve in batch.curves.items():
                if name not in self.curves:
                    self.curves[name] = np.full((*shape, len(self.steps)), np.nan)
                self.curves[name][where] = curve
        if not done.all():
            progress = f"only {done.sum():,} of {done.size:,} runs are done"
            raise ValueError(f"{progress}: run the sweep again")

    @classmethod
    def load(cls, folder: PathLike) -> SweepResult:
        return cls(*store.read(folder))

    def metric(self, name: str | None = None) -> str:
        """`name` if the sweep measured it; by default RMSPBE, relative regret or a return."""
        if name is None:  # the first that every learner has
            found = [headline for headline in _HEADLINES if headline in self.curves]
            name = min(found, key=lambda each: np.isnan(self.curves[each]).all(axis=(1, 2)).any())
        if name not in self.curves:
            raise ValueError(f"metric must be one of {', '.join(self.curves)}, not {name!r}")
        return name

    def is_gain(self, metric: str | None = None) -> bool:
        """Whether more is better, as for a return."""
        return self.metric(metric) in RETURNS

    def to_dataframe(self) -> DataFrame:
        """One row per run and step."""
        n_seeds, n_steps = len(self.seeds), len(self.steps)
        return self._frame(
            n_seeds * n_steps,
            seed=np.tile(np.repeat(self.seeds, n_steps), len(self.settings)),
            step=np.tile(self.steps, self.diverged.size),
            **{name: curve.ravel() for name, curve in self.curves.items()},
            diverged=np.repeat(self.diverged.ravel(), n_steps),
        )

    def mean_curves(self, metric: str | None = None, confidence: float = 0.95) -> DataFrame:
        """One row per setting and step, with Student's interval for the mean over seeds."""
        columns = _interval(self.curves[self.metric(metric)], confidence)
        flat = {name: column.ravel() for name, column in columns.items()}
        return self._frame(len(self.steps), step=np.tile(self.steps, len(self.settings)), **flat)

    def summary(
        self, metric: str | None = None, by: str = "area", confidence: float = 0.95
    ) -> DataFrame:
        """One row per setting, scored by the mean over the curve ("area") or its end ("final")."""
        columns = _interval(self._scores(self.metric(metric), by), confidence)
        return self._frame(1, **columns, diverged=self.diverged.sum(axis=1))

    def best(
        self, metric: str | None = None, by: str = "area", maximize: bool | None = None
    ) -> DataFrame:
        """Each learner's best row of `summary`, the best first.

        Returns are maximised and errors minimised. For a metric of your own, give `maximize`.
        """
        if maximize is None:
            maximize = self.is_gain(metric)
            if metric in self.own_metrics:
                advice = "pass maximize=True or maximize=False"
                warnings.warn(f"the least {metric} is taken as the best: {advice}", stacklevel=2)
        ranked = self.summary(metric, by).sort_values("mean", ascending=not maximize, kind="stable")
        return ranked.drop_duplicates("learner")

    def to_tensorboard(self, folder: PathLike) -> None:
        """Write each setting's mean curves as one run, with its values for the hparams view."""
        from asyncrl.logging import summaries
        from asyncrl.logging.events import EventFile, new_run_folder

        for number, setting in enumerate(self.settings):
            file = EventFile(new_run_folder(folder, setting["learner"]))
            file.write(int(self.steps[0]), summaries.hyperparameters(setting))
            means = {name: curve[number].mean(axis=0) for name, curve in self.curves.items()}
            for point, step in enumerate(self.steps.tolist()):
                scalars = {f"mean/{name}": curve[point] for name, curve in means.items()}
                file.write(step, summaries.scalars(scalars))
            scores = {f"area/{name}": self._scores(name, "area")[number].mean() for name in means}
            file.write(step, summaries.scalars(scores | {"diverged": self.diverged[number].mean()}))

    def __repr__(self) -> str:
        size = f"{len(self.settings)} settings x {len(self.seeds)} seeds"
        title = f"SweepResult({size}, {self.diverged.sum()} diverged); best mean {self.metric()}:"
        return f"{title}\n{self.best().to_string(index=False)}"

    def _scores(self, metric: str, by: str) -> np.ndarray:
        if by not in ("area", "final"):
            raise ValueError(f"by must be 'area' or 'final', not {by!r}")
        curve = self.curves[metric]
        if by == "final":
            return curve[..., -1]
        with np.errstate(invalid="ignore"):  # a return is unknown until an episode has ended
            area = np.nansum(curve, axis=-1) / (~np.isnan(curve)).sum(axis=-1)
        return np.where(self.diverged & np.isfinite(area), np.nan, area)

    def _frame(self, rows_per_setting: int, **columns: Any) -> DataFrame:
        import pandas as pd

        frame = pd.DataFrame(self.settings)
        repeated = frame.loc[frame.index.repeat(rows_per_setting)]
        return repeated.reset_index(drop=True).assign(**columns)


def _interval(values: np.ndarray, confidence: float) -> dict[str, np.ndarray]:
    """Over axis 1. One seed, or one diverged run, leaves the interval unbounded."""
    from scipy.special import stdtrit

    n, level = values.shape[1], (1 + validation.positive("confidence", confidence, 0.9999)) / 2
    with np.errstate(invalid="ignore", over="ignore"):
        mean = values.mean(axis=1)
        half = stdtrit(n - 1, level) * values.std(axis=1, ddof=1) / np.sqrt(n) if n > 1 else np.inf
        low, high = (np.where(np.isinf(mean), mean, mean + sign * half) for sign in (-1, 1))
    return {"mean": mean, "low": low, "high": high}
