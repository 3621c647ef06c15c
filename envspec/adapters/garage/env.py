"""Presents one lane of the host engine as a garage env, with a worker that stops when that env truncates an episode."""

import os
from typing import Any

import akro
import garage
import numpy as np
from garage.sampler import DefaultWorker

from envspec.adapters.garage.seeds import Seeds
from envspec.adapters.garage.setup import Setup
from envspec.compat.garage import end_episode, last_step_timed_out
from envspec.engines.host.single import SingleEnv
from envspec.engines.host.vector import batch_of
from envspec.errors import EnvspecError
from envspec.plan.plan import Plan


class Environment(garage.Environment):
    """One lane on one task, which an `EnvUpdate` makes. A copy is another lane on that task, and needs a reset.

    Each step's `env_info` has `task_id`, `params/TERM`, `episode_return` (raw) and `metrics/NAME`. The last two are
    zero until the episode's last step. A metric named `success` also gives garage's `success`.
    """

    def __init__(self, setup: Setup, task: int, number: int, seeds: Seeds) -> None:
        self._lane: SingleEnv | None = None
        self._setup = setup
        self._task = task
        self._number = number  # that of the update, among all of the sampler's. A new one starts a new trial.
        self._seeds = seeds
        self._process = os.getpid()
        self._has_set_task = False
        self._steps = 0
        self._last_step_type: garage.StepType | None = None

    @property
    def spec(self) -> garage.EnvSpec:
        """The spaces and the time limit."""
        return self._setup.spec

    @property
    def observation_space(self) -> akro.Space:
        """The space of the chosen observation group."""
        return self.spec.observation_space

    @property
    def action_space(self) -> akro.Space:
        return self.spec.action_space

    @property
    def render_modes(self) -> list[str]:
        """The render mode that the `TaskSampler` was given, if any."""
        return [self._setup.render_mode] if self._setup.render_mode else []

    def reset(self) -> tuple[np.ndarray, dict[str, object]]:
        """Start an episode on the env's task, with an empty info. A process's first reset makes and seeds the env."""
        seed = None
        if self._lane is None or self._process != os.getpid():  # a forked lane would replay its parent's episodes
            self._lane = self._setup.make_env()
            self._process = os.getpid()
            self._has_set_task = False
            seed = self._seeds.draw()
        # Naming the task starts a new trial, so it is named only once.
        options = None if self._has_set_task else {"tasks": self._task}
        obs, _ = self._lane.reset(seed=seed, options=options)
        self._has_set_task = True
        self._steps = 0
        self._last_step_type = None
        return self._setup.select_group(obs), {}  # some of garage's workers fail on any episode info

    def step(self, action: np.ndarray | int) -> garage.EnvStep:
        """Take a step. It is `TERMINAL` if the episode terminated, even at the limit, and `TIMEOUT` if only truncated.

        Raises:
            EnvspecError: If the env needs a reset, or the action does not fit the action space.
        """
        lane = self._started_lane("step")
        if self._last_step_type is garage.StepType.TIMEOUT:
            raise EnvspecError(
                f"the episode was truncated at step {self._steps} and needs a reset. garage's DefaultWorker steps on "
                "to its own max_episode_length: pass worker_class=envspec.adapters.garage.Worker"
            )
        obs, reward, terminated, truncated, info = lane.step(action)
        self._steps += 1
        self._last_step_type = _step_type(self._steps, terminated, truncated)
        env_info = _env_info(batch_of(lane.vector_env).plan, info, terminated or truncated)
        return garage.EnvStep(self.spec, action, reward, self._setup.select_group(obs), env_info, self._last_step_type)

    def render(self, mode: str) -> object:
        """Return what the Gymnasium env renders in `mode`, which is the `render_mode` that the `TaskSampler` was given.

        Raises:
            EnvspecError: If the mode is another, or the env needs a reset.
        """
        self._require_mode(mode)
        return self._started_lane("render").render()

    def visualize(self) -> None:
        """Check that the env shows each step in a window, for which the `TaskSampler` needs `render_mode="human"`."""
        self._require_mode("human")  # in which a Gymnasium env draws each step by itself

    def close(self) -> None:
        """Close the underlying env. A later reset makes a new one."""
        lane = self._lane
        self._lane = None
        if lane is not None:
            lane.close()

    def __reduce__(self) -> tuple[object, ...]:
        return Environment, (self._setup, self._task, self._number, self._seeds.branch())

    def _assign(self, task: int, number: int) -> None:
        # garage sends one update again and again, which must not cut a trial short.
        if (task, number) != (self._task, self._number):
            self._task = task
            self._number = number
            self._has_set_task = False

    def _started_lane(self, verb: str) -> SingleEnv:
        if self._lane is None:
            raise EnvspecError(f"the env needs a reset before it can {verb}")
        return self._lane

    def _require_mode(self, mode: str) -> None:
        if mode not in self.render_modes:
            raise EnvspecError(f"the env was not made to render as {mode!r}; pass render_mode={mode!r} to TaskSampler")


class Worker(DefaultWorker):
    """garage's default worker, extended to stop when an env truncates an episode before the time limit."""

    def step_episode(self) -> bool:
        """Take one step, and tell whether the episode has ended."""
        if super().step_episode():
            return True
        if not last_step_timed_out(self):
            return False
        end_episode(self)
        return True


def _step_type(steps: int, terminated: bool, truncated: bool) -> garage.StepType:
    """garage's own `get_step_type` would call a failure on the last allowed step a timeout."""
    if terminated:
        return garage.StepType.TERMINAL
    if truncated:
        return garage.StepType.TIMEOUT
    return garage.StepType.FIRST if steps == 1 else garage.StepType.MID


def _env_info(plan: Plan, info: dict[str, Any], is_last: bool) -> dict[str, float]:
    """Build a flat info with the same keys at every step, as garage needs to stack it. An env's own may be neither."""
    result = {"task_id": int(info["task"]), "episode_return": 0.0}
    result |= {f"params/{name}": values for name, values in info["params"].items()}
    result |= {f"metrics/{name}": 0.0 for name in plan.wiring.metrics}
    if is_last:
        result["episode_return"] = float(info["episode_return"])
        result |= {f"metrics/{name}": float(info["metrics"][name]) for name in plan.wiring.metrics}
    if "metrics/success" in result:
        result["success"] = result["metrics/success"] > 0
    return result
