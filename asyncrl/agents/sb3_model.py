"""The part of an agent that Stable-Baselines3's callbacks and helpers use."""

from typing import Any

from asyncrl.agents.core import Core
from asyncrl.agents.reporter import Reporter
from asyncrl.integrations import sb3
from asyncrl.loops.kernels import recent_episodes


class SB3Model:
    core: Core
    _reporter: Reporter
    has_own_logger = False
    _logger: Any = None
    _vec_env: Any = None

    @property
    def env(self) -> Any:
        return self.core.world.env if self.core.world.can_step else None

    @property
    def n_envs(self) -> int:
        return self.core.world.n_envs

    @property
    def observation_space(self) -> Any:
        return self.core.world.observation_space

    @property
    def action_space(self) -> Any:
        return self.core.world.action_space

    @property
    def ep_info_buffer(self) -> list[dict[str, float]]:
        """The return "r" and length "l" of each of the last 100 episodes."""
        returns, lengths = (part.tolist() for part in recent_episodes(self.core.run.tally[0]))
        return [{"r": total, "l": length} for total, length in zip(returns, lengths, strict=True)]

    @property
    def log_dir(self) -> str | None:
        folder = self._reporter.claim_folder()
        return str(folder) if folder else None

    @property
    def logger(self) -> Any:
        """A Stable-Baselines3 Logger. Unless one was set, it writes to this agent's log."""
        if self._logger is None:
            self._logger = sb3.make_logger(self.log_dir, self._reporter.add_scalars)
        return self._logger

    def set_logger(self, logger: Any) -> None:
        """Send the scalars, ours and the callbacks', to a logger from `configure`."""
        self._logger, self.has_own_logger = logger, True

    def dump_logs(self) -> None:
        if self.has_own_logger:
            for tag, value in self._reporter.scalars().items():
                self.logger.record(tag, value)
        self.logger.dump(self.core.num_timesteps)

    def get_env(self) -> Any:
        """The environment as a VecEnv."""
        if self.env is None or self.core.world.is_vector:
            return self.env
        if self._vec_env is None:
            self._vec_env = sb3.as_vec_env(self.env)
        return self._vec_env

    def get_vec_normalize_env(self) -> Any:
        return sb3.find_vec_normalize(self.env) if self.core.world.is_vec_env else None
