"""The host engine as SB3's `VecEnv`."""

import time
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv

from envspec.adapters.groups import key_of, pick, warn_of_critic
from envspec.adapters.resuming import resumed_seed
from envspec.adapters.sb3 import models
from envspec.adapters.sb3.hindsight import GOALS, Hindsight
from envspec.adapters.sb3.view import View, from_zero
from envspec.compat import sb3 as compat
from envspec.engines.host.vector import HostEnv
from envspec.errors import EnvspecError
from envspec.pipeline import Pipeline
from envspec.stages.arrays import tree_map
from envspec.stages.statistics import Stats


def make_pair(
    pipeline: Pipeline,
    num_envs: int = 1,
    num_eval_envs: int = 1,
    variant: str = "default",
    *,
    group: str | None = None,
    **options: Any,
) -> tuple[VecEnv, VecEnv]:
    """Make the training env, and an eval env that always reads its statistics.

    Discrete actions and observations are counted from 0, as SB3 needs them, wherever the env's own spaces start.

    Args:
        pipeline: The spec to train on.
        num_envs: The lanes of the training env.
        num_eval_envs: The lanes of the eval env.
        variant: The variant to evaluate on.
        group: The one observation group to show, as SB3 gives its actor all that it sees.
        **options: Those of `Pipeline.make_pair`.

    Returns:
        The training env and the eval env.

    Raises:
        EnvspecError: The kind is not gymnasium, or there is no such variant or group.
    """
    pipeline._require_engine("Stable-Baselines3", on_host=True)
    warn_of_critic(pipeline.layout, group, "SB3")
    group = key_of(pipeline.layout, group)
    pair = pipeline.make_pair(num_envs, num_eval_envs, variant, autoreset_mode=AutoresetMode.SAME_STEP, **options)
    return SpecVecEnv(pipeline, pair[0], group), SpecVecEnv(pipeline, pair[1], group)


class SpecVecEnv(VecEnv):
    """A spec's env in SB3's conventions. When a model starts to learn on it, it refuses one that would undo the spec.

    Attributes:
        view: What SB3 is shown of the spec's observations and actions.
        steps_taken: The steps of all lanes, with those of the runs that this one resumes.
        last_infos: Each lane's info from the latest reset or step.
    """

    def __init__(self, pipeline: Pipeline, env: HostEnv, group: str | None) -> None:
        self._pipeline, self._env, self._batch, self._began = pipeline, env, env._batch, time.time()
        self.view = View.of(env.single_observation_space, env.single_action_space, group)
        self.steps_taken = self._resumed_after = 0
        self.last_infos: list[dict[str, Any]] = [{} for _ in range(env.num_envs)]
        self._hindsight: Hindsight | None = None
        seen = pick(env.single_observation_space, group)
        super().__init__(env.num_envs, from_zero(seen), from_zero(env.single_action_space))
        self.metadata = env.metadata | self.metadata

    @property
    def stats(self) -> Stats:
        return self._env.stats

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        self._resumed_after = 0
        if model := compat.model_being_set_up(self):  # it is new, or `load` has brought back its old seed
            self.resume_after(model.num_timesteps)
            self._prepare_hindsight(models.uses_hindsight(model))
        return super().seed(seed)

    def resume_after(self, steps: int) -> None:
        """Go on from an earlier run of so many steps: the seed that is set gives other episodes than it gave there."""
        self.steps_taken = self._resumed_after = steps

    def reset(self) -> Any:
        if model := compat.model_starting_to_learn(self):
            models.require_sound(model, self._batch.plan)
            self._prepare_hindsight(models.uses_hindsight(model))
        by_lane, pins = [dict(own) for own in compat.pending_options(self)], {}
        if any("tasks" in own for own in by_lane):
            if not all("tasks" in own for own in by_lane):
                raise EnvspecError("only some lanes' options have `tasks`; give it to all of them, or to none")
            given = [own.pop("tasks") for own in by_lane]  # SB3 copies a single dict to every lane
            pins["tasks"] = given[0] if np.ndim(given[0]) else given
        # SB3 hands out seed + lane, which neighbouring runs would share. The first is enough.
        obs = self._batch.reset(resumed_seed(compat.pending_seeds(self)[0], self._resumed_after), pins, by_lane)
        compat.clear_pending(self)
        self.reset_infos = self._batch.lane_infos()
        self.last_infos = list(self.reset_infos)
        return self.view.observation(obs)

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = self.view.action(actions)

    def step_wait(self) -> Any:
        batch, nans = self._batch, self._batch.errors["nan"].copy()
        step = batch.step(self._actions, AutoresetMode.SAME_STEP)
        self.steps_taken += self.num_envs
        infos = batch.lane_infos()
        last_words = batch.notes(step.ended) | batch.summary(step.ended) if step.done else {}
        for row in step.done:
            own = tree_map(itemgetter(row), last_words)
            seconds = round(time.time() - self._began, 6)
            self.reset_infos[row] = infos[row]
            infos[row] = step.final_infos[row] | own
            infos[row]["terminal_observation"] = tree_map(itemgetter(row), self.view.observation(step.final_obs))
            infos[row]["episode"] = {"r": float(own["episode_return"]), "l": int(own["episode_length"]), "t": seconds}
        for info, truncated in zip(infos, step.truncated.tolist(), strict=True):
            info["TimeLimit.truncated"] = truncated
        if self._hindsight and self._hindsight.checks_steps:
            # A step that ends in NaN pays nothing, whatever its goals.
            self._check_rewards(self._hindsight, step.obs, step.reward, infos, batch.errors["nan"] == nans)
        self.last_infos = infos
        return self.view.observation(step.obs), step.reward.astype(np.float32), step.terminated | step.truncated, infos

    def has_attr(self, attr_name: str) -> bool:
        return self._has_masks(attr_name) or super().has_attr(attr_name)

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return self._batch.ask("get", compat.chosen_lanes(self, indices), attr_name)

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        self._batch.ask("set", compat.chosen_lanes(self, indices), attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> list[Any]:
        if self._has_masks(method_name):
            return list(self._batch.lanes.episode.mask[list(compat.chosen_lanes(self, indices))])  # type: ignore[index]
        if method_name == "compute_reward" and self._hindsight and len(args) >= len(GOALS):
            args = (*map(self._hindsight.for_env, args[: len(GOALS)]), *args[len(GOALS) :])
            self._hindsight.require_same_in_all_lanes(*args, **kwargs)
            rewards = self._batch.ask("call", compat.chosen_lanes(self, indices), method_name, args, kwargs)
            return list(map(self._hindsight.for_trainer, rewards))
        return self._batch.ask("call", compat.chosen_lanes(self, indices), method_name, args, kwargs)

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        # Like a Monitor, this env reports raw returns.
        return [wrapper_class is Monitor for _ in compat.chosen_lanes(self, indices)]

    def get_images(self) -> Sequence[np.ndarray | None]:
        return self._env.render()

    def close(self) -> None:
        self._env.close()

    def _has_masks(self, name: str) -> bool:
        return name == "action_masks" and self._batch.plan.wiring.mask is not None

    def _prepare_hindsight(self, is_used: bool) -> None:
        self._hindsight = None
        if is_used:
            own_space = self.get_attr("observation_space", [0])[0]
            self._hindsight = Hindsight(self._pipeline, self._batch.plan, self.view.group, own_space)

    def _check_rewards(
        self, hindsight: Hindsight, obs: Any, rewards: np.ndarray, infos: list[dict[str, Any]], lanes: np.ndarray
    ) -> None:
        if not (rows := np.flatnonzero(lanes).tolist()):
            return
        seen = [infos[row].get("terminal_observation") or tree_map(itemgetter(row), obs) for row in rows]
        goals = [hindsight.for_env(np.stack([own[name] for own in seen])) for name in GOALS]
        (recomputed,) = self._batch.ask("call", [0], "compute_reward", (*goals, [infos[row] for row in rows]), {})
        hindsight.require_same_as_steps(hindsight.for_trainer(np.asarray(recomputed)), rewards[rows])
