"""One lane of the host engine as garage's env, and a worker that knows when its episodes end."""

import os
from typing import Any

import garage
from garage.sampler import DefaultWorker

from envspec.adapters.garage.seeds import Seeds
from envspec.adapters.garage.setup import Setup
from envspec.compat.garage import end_episode, last_step_timed_out
from envspec.engines.host.single import SingleEnv
from envspec.errors import EnvspecError
from envspec.plan.plan import Plan


class Environment(garage.Environment):
    """One lane on one task, which an `EnvUpdate` makes. A copy is another lane on that task, and needs a reset.

    Each step's `env_info` has `task_id`, `params/TERM`, `episode_return` (raw) and `metrics/NAME`. The last two are
    zero until the episode's last step. A metric named `success` also gives garage's `success`.
    """

    def __init__(self, setup: Setup, task: int, number: int, seeds: Seeds) -> None:
        self._lane: SingleEnv | None = None
        self._setup, self._task, self._number, self._seeds = setup, task, number, seeds
        self._process, self._is_pinned, self._steps = os.getpid(), False, 0
        self._last: Any = None  # the type of the episode's latest step

    @property
    def spec(self) -> Any:
        return self._setup.spec

    @property
    def observation_space(self) -> Any:
        return self.spec.observation_space

    @property
    def action_space(self) -> Any:
        return self.spec.action_space

    @property
    def render_modes(self) -> list[str]:
        return [self._setup.render_mode] if self._setup.render_mode else []

    def reset(self) -> tuple[Any, dict[str, Any]]:
        seed = None
        if self._lane is None or self._process != os.getpid():  # a forked lane would replay its parent's episodes
            self._lane, self._process, self._is_pinned = self._setup.open(), os.getpid(), False
            seed = self._seeds.draw()
        # Naming the task starts a new trial, so it is named only once.
        obs, _ = self._lane.reset(seed=seed, options=None if self._is_pinned else {"tasks": self._task})
        self._is_pinned, self._steps, self._last = True, 0, None
        return self._setup.pick(obs), {}  # some of garage's workers fail on any episode info

    def step(self, action: Any) -> Any:
        lane, kinds = self._open_lane("step"), garage.StepType
        if self._last is kinds.TIMEOUT:
            raise EnvspecError(
                f"the episode was truncated at step {self._steps} and needs a reset. garage's DefaultWorker steps on "
                "to its own max_episode_length: pass worker_class=envspec.adapters.garage.Worker"
            )
        obs, reward, terminated, truncated, info = lane.step(action)
        self._steps += 1
        # Not garage's get_step_type, which calls a failure on the last allowed step a timeout.
        going = kinds.FIRST if self._steps == 1 else kinds.MID
        self._last = kinds.TERMINAL if terminated else kinds.TIMEOUT if truncated else going
        env_info = _env_info(lane._batch.plan, info, terminated or truncated)
        return garage.EnvStep(self.spec, action, reward, self._setup.pick(obs), env_info, self._last)

    def render(self, mode: str) -> Any:
        self._require_mode(mode)
        return self._open_lane("render").render()

    def visualize(self) -> None:
        self._require_mode("human")  # in which a Gymnasium env draws each step by itself

    def close(self) -> None:
        lane, self._lane = self._lane, None
        if lane is not None:
            lane.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return Environment, (self._setup, self._task, self._number, self._seeds.branch())

    def _assign(self, task: int, number: int) -> None:
        # garage sends one update again and again, which must not cut a trial short.
        if (task, number) != (self._task, self._number):
            self._task, self._number, self._is_pinned = task, number, False

    def _open_lane(self, verb: str) -> SingleEnv:
        if self._lane is None:
            raise EnvspecError(f"the env needs a reset before it can {verb}")
        return self._lane

    def _require_mode(self, mode: str) -> None:
        if mode not in self.render_modes:
            raise EnvspecError(f"the env was not made to render as {mode!r}; pass render_mode={mode!r} to TaskSampler")


class Worker(DefaultWorker):
    """garage's default worker, which here also stops where an env truncates before the time limit."""

    def step_episode(self) -> bool:
        if super().step_episode():
            return True
        if not last_step_timed_out(self):
            return False
        end_episode(self)
        return True


def _env_info(plan: Plan, info: dict[str, Any], is_last: bool) -> dict[str, Any]:
    """Flat, and with the same keys at every step, or garage cannot stack it. An env's own info promises neither."""
    result = {"task_id": int(info["task"]), "episode_return": float(info["episode_return"]) if is_last else 0.0}
    result |= {f"params/{name}": values for name, values in info["params"].items()}
    result |= {f"metrics/{name}": float(info["metrics"][name]) if is_last else 0.0 for name in plan.wiring.metrics}
    if "metrics/success" in result:
        result["success"] = result["metrics/success"] > 0
    return result
