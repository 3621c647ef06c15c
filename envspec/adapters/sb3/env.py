"""Presents the host engine as the pair of SB3 `VecEnv`s that a model trains and is evaluated on.

The engine already steps a batch, resets it and normalizes it, so no `DummyVecEnv`, `Monitor` or `VecNormalize` is
needed. This module converts its results to SB3's conventions, and `extensions` tells it which model uses it.
"""

import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import numpy as np
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvObs, VecEnvStepReturn

from envspec.adapters.groups import group_key
from envspec.adapters.refusals import require_fit
from envspec.adapters.restoring import Given, resumed_seed
from envspec.adapters.sb3 import models
from envspec.adapters.sb3.conversion import SpaceConverter, zero_based
from envspec.adapters.sb3.hindsight import GOALS, HindsightRewards, require_goal_env
from envspec.adapters.sb3.stats import LOADED, EnvStats
from envspec.adapters.trainers import SB3
from envspec.compat import sb3 as compat
from envspec.engines.host.batch import Finals
from envspec.engines.host.infos import episode_info, row_of
from envspec.engines.host.vector import HostEnv, batch_of
from envspec.episodes.record import StepRecord
from envspec.errors import EnvspecError
from envspec.kinds.simulation import Info
from envspec.kinds.spaces import is_awkward
from envspec.pipeline import Pipeline, on_host
from envspec.plan.plan import env_repr
from envspec.stats.statistics import Stats
from envspec.stats.training_progress import Levels, log_entries
from envspec.types import Array, ArrayTree


def spec_env_in(env: object) -> "SpecVecEnv | None":
    """Find the env of `make_pair` within a model's env and its wrappers, if there is one."""
    inner = env.unwrapped if isinstance(env, VecEnv) else None
    return inner if isinstance(inner, SpecVecEnv) else None


def _take_tasks(lane_options: list[dict[str, Any]]) -> dict[str, Any]:
    """Move `tasks` out of the lanes' options, into those of the batch."""
    given = [own.pop("tasks") for own in lane_options if "tasks" in own]
    if not given:
        return {}
    if len(given) < len(lane_options):
        raise EnvspecError("only some lanes' options have `tasks`; give it to all of them, or to none")
    # SB3 copies a single dict to every lane, and its list is then the whole batch's.
    return {"tasks": given[0] if np.ndim(given[0]) else given}


def _nobody() -> None:
    return None


class SpecVecEnv(VecEnv):
    """A spec's env in SB3's conventions. When a model starts to learn, it refuses one that would undo the spec.

    Attributes:
        steps_taken: The steps of all lanes, including those of the runs that this one resumes.
        last_infos: Each lane's info from the latest reset or step.
        learner: A weak reference to the model that learns on it, whose log is to show the levels.
    """

    def __init__(
        self, pipeline: Pipeline, env: HostEnv, group: str | None, given: Given, unnests: bool = False
    ) -> None:
        self._pipeline = pipeline
        self._env = env
        self._batch = batch_of(env)
        self._start_time = time.time()
        self.plan = self._batch.plan
        self.model_stats = EnvStats(self._batch, group, given)
        self.converter = SpaceConverter.of(env.single_observation_space, env.single_action_space, group, unnests)
        self.steps_taken = 0
        self._resumed_after = 0
        self.last_infos: list[dict[str, object]] = [{} for _ in range(env.num_envs)]
        self._hindsight: HindsightRewards | None = None
        self.learner: Callable[[], BaseAlgorithm | None] = _nobody

        seen = self.converter.seen_space(env.single_observation_space)
        if is_awkward(seen):
            warnings.warn(
                "SB3's own networks fail on a dict within a dict, and on a number without an axis, and this "
                "observation has one; list its parts under `observations` in the spec, which makes it flat",
                stacklevel=3,
            )
        super().__init__(env.num_envs, zero_based(seen), zero_based(env.single_action_space))
        self.metadata = env.metadata | self.metadata

    def __repr__(self) -> str:
        return env_repr("SB3 VecEnv", self.plan, self.num_envs)

    def __getstate__(self) -> dict[str, Any]:
        """A copy belongs to no model."""
        return vars(self) | {"learner": _nobody}

    @property
    def stats(self) -> Stats:
        """The current normalization statistics."""
        return self._env.stats

    @property
    def levels(self) -> Levels:
        """For each path of the curriculum, its levels below and above the centre."""
        return self._env.levels

    def set_levels(self, levels: Mapping[str, float | tuple[float, float]]) -> None:
        """Set some paths' levels, as from a callback: one level for both ends, or a pair."""
        self._env.set_levels(levels)

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Set the seed for the next reset. Of the seeds that SB3 makes of it, the first seeds all of the lanes."""
        self._resumed_after = 0
        return super().seed(seed)

    def resume_after(self, steps: int) -> None:
        """Go on from an earlier run's steps, over all lanes, so that its seed does not replay its episodes."""
        self.steps_taken = steps
        self._resumed_after = steps

    def admit(self, model: BaseAlgorithm) -> None:
        """Refuse a model that would undo the spec, or get ready for it to learn."""
        self.learner = _nobody
        self._hindsight = None
        models.check_model(model, self.plan)
        if models.uses_hindsight(model):
            self.prepare_hindsight()

    def prepare_hindsight(self) -> None:
        """Let `compute_reward` work on goals and rewards as a model sees them, or refuse a spec where it cannot."""
        require_goal_env(self._pipeline)
        own_space = self.get_attr("observation_space", [0])[0]
        self._hindsight = HindsightRewards(self._pipeline, self.plan, self.converter.group, own_space)

    def reset(self) -> VecEnvObs:
        """Start an episode in every lane, with the seed and the options that were set since the last reset."""
        self._use_stats_of(compat.model_being_evaluated(self))
        lane_options = [dict(own) for own in compat.pending_options(self)]
        batch_options = _take_tasks(lane_options)
        # SB3 hands out seed + lane, which neighbouring runs would share. The first is enough.
        seed = resumed_seed(compat.pending_seeds(self)[0], self._resumed_after)
        obs = self._batch.reset(seed, batch_options, lane_options)
        compat.clear_pending(self)
        self.reset_infos = self._batch.lane_infos()
        self.last_infos = list(self.reset_infos)
        return self._for_sb3(obs)

    def step_async(self, actions: np.ndarray) -> None:
        """Store the actions for `step_wait`, which does the work."""
        self._actions = self.converter.action(actions)

    def step_wait(self) -> VecEnvStepReturn:
        """Step every lane, and start a new episode in those that end.

        There the observation is the next episode's first, and the info has `terminal_observation`, the spec's metrics,
        and the raw return under `episode`.
        """
        obs, reward, record, finals = self._batch.advance(self._actions, AutoresetMode.SAME_STEP)
        self.steps_taken += self.num_envs
        infos = self._batch.lane_infos()
        if finals:
            self._end_episodes(record, finals, infos)
        for info, truncated in zip(infos, record.truncated.tolist(), strict=True):
            info["TimeLimit.truncated"] = truncated
        self.last_infos = infos

        if self._hindsight and self._hindsight.checks_steps:
            # A step that ends in NaN pays nothing, whatever its goals.
            self._check_rewards(self._hindsight, obs, reward, infos, ~record.faults["nan"])
        if self.plan.curriculum:
            self._log_levels()
        return self._for_sb3(obs), reward.astype(np.float32), np.array(record.done), infos

    def has_attr(self, attr_name: str) -> bool:
        """Tell whether the single envs have an attribute. `action_masks` exists whenever the spec has a mask."""
        return self._has_masks(attr_name) or super().has_attr(attr_name)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """Read an attribute of the single envs."""
        return self._batch.ask("get", compat.chosen_lanes(self, indices), attr_name)

    def set_attr(self, attr_name: str, value: object, indices: VecEnvIndices = None) -> None:
        """Set an attribute of the single envs."""
        self._batch.ask("set", compat.chosen_lanes(self, indices), attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[object]:
        """Call a method of the single envs.

        `action_masks` returns the spec's mask if it has one. With HER, `compute_reward` takes goals and returns rewards
        as the model sees them.
        """
        lanes = compat.chosen_lanes(self, indices)
        if self._has_masks(method_name):
            return list(self._batch.action_mask[list(lanes)])
        if method_name == "compute_reward" and self._hindsight and len(args) >= len(GOALS):
            achieved, desired, *rest = args
            args = (self._hindsight.goals_for_env(achieved), self._hindsight.goals_for_env(desired), *rest)
            self._hindsight.require_same_in_all_lanes(*args, **kwargs)
            rewards = self._batch.ask("call", lanes, method_name, args, kwargs)
            return [self._hindsight.scale_rewards(own) for own in rewards]
        return self._batch.ask("call", lanes, method_name, args, kwargs)

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        """Claim a `Monitor` and no other wrapper: like one, this env reports raw returns."""
        return [wrapper_class is Monitor for _ in compat.chosen_lanes(self, indices)]

    def get_images(self) -> Sequence[np.ndarray | None]:
        return self._env.render()

    def close(self) -> None:
        """Close the single envs, and any worker processes."""
        self._env.close()

    def _use_stats_of(self, model: BaseAlgorithm | None) -> None:
        """A model that `evaluate_policy` plays must see what it was trained on, also if it has another env or none."""
        own = self.model_stats
        models_env = spec_env_in(model.env) if model else None
        stored = None
        if model and not models_env and model in LOADED and LOADED[model].checkpoint:
            stored = own.found_in(LOADED[model], resumes=False)

        if self.plan.updates_stats:
            if not self.steps_taken:  # a run that is under way keeps what it has learned
                own.restore(stored)
        elif models_env and models_env.plan.layout.fingerprint == self.plan.layout.fingerprint:
            own.show(models_env.model_stats.home)
        else:
            own.show(stored)

    def _for_sb3(self, obs: ArrayTree) -> VecEnvObs:
        return cast("VecEnvObs", self.converter.observation(obs))  # the host engine's arrays are NumPy's

    def _end_episodes(self, record: StepRecord, finals: Finals, infos: list[Info]) -> None:
        """Where a lane has started again, move its info to `reset_infos`, and put the episode's last in its place."""
        final_obs = self.converter.observation(finals.last_obs)
        seconds = round(time.time() - self._start_time, 6)
        last_step = self._batch.step_info(finals.episode)
        summary = episode_info(record)
        for index, row in enumerate(finals.rows.tolist()):
            info = finals.infos[index] | row_of(last_step, row)
            info["terminal_observation"] = row_of(final_obs, index)
            self.reset_infos[row] = infos[row]
            infos[row] = info
            if record.counts[row]:
                info |= row_of(summary, row)
                info["episode"] = {"r": float(info["episode_return"]), "l": int(info["episode_length"]), "t": seconds}

    def _log_levels(self) -> None:
        """The log forgets its values whenever it has written them, so they are recorded at every step."""
        model = self.learner()
        if model:
            for name, level in log_entries(self.levels).items():
                model.logger.record(name, level)

    def _has_masks(self, name: str) -> bool:
        return name == "action_masks" and self.plan.wiring.mask is not None

    def _check_rewards(
        self,
        hindsight: HindsightRewards,
        obs: ArrayTree,
        rewards: np.ndarray,
        infos: list[dict[str, Any]],
        lanes: Array,
    ) -> None:
        rows = np.flatnonzero(lanes).tolist()
        if not rows:
            return
        seen = [infos[row].get("terminal_observation") or row_of(obs, row) for row in rows]
        goals = [hindsight.goals_for_env(np.stack([own[name] for own in seen])) for name in GOALS]
        (recomputed,) = self._batch.ask("call", [0], "compute_reward", (*goals, [infos[row] for row in rows]), {})
        hindsight.require_same_as_steps(hindsight.scale_rewards(np.asarray(recomputed)), rewards[rows])


def make_pair(
    pipeline: Pipeline,
    num_envs: int = 1,
    num_eval_envs: int = 1,
    variant: str = "default",
    *,
    group: str | None = None,
    **options: Any,
) -> tuple[VecEnv, VecEnv]:
    """Make the training env, and an eval env that reads its statistics.

    A model on these envs saves the statistics, the steps and the levels in its own files, and loads them from there.

    Discrete actions and observations are counted from 0, as SB3 needs them, wherever the env's own spaces start.

    Args:
        variant: The variant to evaluate on.
        group: The one observation group to show, as SB3 gives its actor all that it sees.
        **options: Those of `Pipeline.make_pair`. With `resume=False`, a model that is loaded leaves the steps and the
            levels as they are.

    Raises:
        EnvspecError: There is no such variant or group, or the actions are a dict or a tuple.
    """
    require_fit(SB3, pipeline)
    group = group_key(SB3, pipeline.layout, group)
    pipeline = on_host(pipeline)
    pair = pipeline.make_pair(num_envs, num_eval_envs, variant, autoreset_mode=AutoresetMode.SAME_STEP, **options)
    given = Given.of(options)
    return SpecVecEnv(pipeline, pair[0], group, given), SpecVecEnv(pipeline, pair[1], group, given)
