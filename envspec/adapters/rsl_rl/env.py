"""Presents either engine as rsl_rl's `VecEnv`."""

import weakref
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from rsl_rl.env import VecEnv
from rsl_rl.runners import OnPolicyRunner
from tensordict import TensorDict

from envspec.adapters.refusals import require_fit
from envspec.adapters.restoring import Given
from envspec.adapters.rsl_rl import runners
from envspec.adapters.rsl_rl.batches import Batch, BatchOnHost
from envspec.adapters.rsl_rl.ranks import Ranks
from envspec.adapters.rsl_rl.rules import check_runner, require_true_mirror
from envspec.adapters.rsl_rl.run import Run
from envspec.adapters.trainers import RSL_RL
from envspec.compat.rsl_rl import runner_being_made, runner_starting_to_learn
from envspec.episodes.stagger import steps_left, with_room_for_cuts
from envspec.errors import EnvspecError
from envspec.pipeline import Pipeline, compiled_spec
from envspec.plan.plan import Plan, env_repr
from envspec.stages.moments import Moments
from envspec.stats import statistics
from envspec.stats.statistics import Stats
from envspec.stats.training_progress import Levels, starting_progress


def make_env(pipeline: Pipeline, num_envs: int, variant: str | None = None, *, seed: int = 0, **options: Any) -> VecEnv:
    """Make an env for rsl_rl's runners. It is reset here, as they never do that.

    A runner's own checkpoints carry the env's statistics, steps and levels. Under `torchrun`, each rank gets lanes and
    a device of its own, and the training envs of all ranks share those three.

    Args:
        pipeline: The spec to train on, of any kind.
        num_envs: The number of lanes, of this rank.
        variant: The name of an eval variant, or None for training.
        seed: Picks the starts and the draws.
        **options: Those of `Pipeline.make_train`, such as `stats`, `resume` and `threads`. With `resume=False`,
            `runner.load` leaves the steps and the levels as they are.

    Returns:
        The env. Its observations have each group under its name, and its `stats` are the normalization statistics.

    Raises:
        EnvspecError: If the actions are not continuous, there is no such variant, or an argument is wrong.
    """
    compiled = compiled_spec(pipeline)
    require_fit(RSL_RL, pipeline)
    plan = with_room_for_cuts(compiled.program.plan(compiled.program.variant_or_training(variant)))
    given = Given.of(options)

    ranks = Ranks.of_this_process()
    if ranks.size > 1:
        options.setdefault("first_lane", ranks.own * num_envs)
    sharing = ranks if plan.updates_stats else Ranks()
    if plan.updates_stats:
        # Every run resumes, a new one from zero, so that `runner.load` can start it again from a checkpoint.
        options |= {"stats": sharing.share_of(_first_stats(plan, given)), "resume": True}
    env = compiled.make_env_with(sharing.plan_of_one(plan), variant, num_envs, options)

    batch: Batch
    if compiled.engine.name == "host":
        batch = BatchOnHost(env, seed)
    else:
        from envspec.adapters.rsl_rl.on_jax import BatchOnJax

        has_own_device = ranks.size > 1 and options.get("mesh") is None
        batch = BatchOnJax(env, seed, ranks.local if has_own_device else None)
    return SpecVecEnv(pipeline.name, plan, batch, Run(plan, batch, sharing), given)


def _first_stats(plan: Plan, given: Given) -> Stats:
    earlier = statistics.to_resume(given.stats).progress if given.resume else None
    progress = starting_progress(np, plan, earlier).on_host()
    return replace(statistics.starting_stats(plan, given.stats), progress=progress)


class SpecVecEnv(VecEnv):
    """A spec's env in rsl_rl's conventions.

    Attributes:
        given: What `make_env` was told of an earlier run.
        step_dt: The seconds of a policy step, by which rsl_rl scales its intrinsic rewards; 1 if the env does not tell.
    """

    _obs: TensorDict

    def __init__(self, name: str, plan: Plan, batch: Batch, run: Run, given: Given) -> None:
        self.plan = plan
        self.layout = plan.layout
        self.given = given
        self.device = batch.device
        self.num_envs = len(batch.episodes.step_count)
        self.num_actions = len(plan.layout.actions.slots)
        self.max_episode_length = int(plan.values.time_limit)
        self.step_dt = (plan.layout.period_us or 1e6) / 1e6
        self.cfg = {"spec": name, "variant": plan.name, "fingerprint": plan.layout.fingerprint}

        self._batch = batch
        self._run = run
        self._runners: weakref.WeakSet[OnPolicyRunner] = weakref.WeakSet()
        self._observe_again()

    def __repr__(self) -> str:
        return env_repr("rsl_rl VecEnv", self.plan, self.num_envs)

    def __getstate__(self) -> dict[str, Any]:
        """A copy belongs to no runner."""
        return {name: value for name, value in vars(self).items() if name != "_runners"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._runners = weakref.WeakSet()

    @property
    def unwrapped(self) -> Self:
        """The env itself, where rsl_rl's extensions look for `step_dt`."""
        return self

    @property
    def stats(self) -> Stats:
        """The normalization statistics as they are now."""
        return self._run.stats

    @property
    def frozen_groups(self) -> tuple[str, ...]:
        """The groups that keep a teacher's statistics."""
        return tuple(self._run.frozen)

    @property
    def levels(self) -> Levels:
        """For each path of the curriculum, its levels below and above the centre."""
        return {path: (float(low), float(high)) for path, (low, high) in self._batch.levels.items()}

    def set_levels(self, levels: Mapping[str, float | tuple[float, float]]) -> None:
        """Set some of the curriculum's levels, as from one of the runner's `iteration_callbacks`.

        Args:
            levels: For each of some paths, one level for both ends, or a pair.

        Raises:
            EnvspecError: If a path or a level is wrong.
        """
        self._run.set_levels(levels)

    def restore(self, stats: Stats) -> None:
        """Take over the statistics of a checkpoint that a runner loads, and go on from their progress, if any."""
        if self.given.starts_anew or not self.plan.updates_stats:
            stats = replace(stats, progress=None)
        self._run.restore(stats)
        self._observe_again()

    def freeze(self, moments: Mapping[str, Moments]) -> None:
        """Normalize some groups with a teacher's moments from now on."""
        self._run.frozen.update(moments)
        self._observe_again()

    @property
    def episode_length_buf(self) -> torch.Tensor:
        """How near each lane is to its time-out, in steps. A runner assigns this to stagger the episodes."""
        left = steps_left(self._batch.episodes, self.max_episode_length)
        return self.max_episode_length - self._batch.tensor(left).long()

    @episode_length_buf.setter
    def episode_length_buf(self, lengths: torch.Tensor) -> None:
        if lengths.shape != (self.num_envs,):
            raise EnvspecError(f"episode_length_buf needs one number for each of the {self.num_envs} lanes")
        self._batch.cut_after((self.max_episode_length - lengths.numpy(force=True)).astype(np.int32))

    def get_observations(self) -> TensorDict:
        """Read the latest observations: each group under its name, in float32. Later steps do not change them.

        A runner calls this when it is made and when it starts to learn, so this is where its settings are checked.
        """
        runner = runner_being_made(self)
        if runner is not None and runner not in self._runners:
            require_true_mirror(runner, self.layout)
            self._runners.add(runner)
            runners.connect(runner, self)
        runner = runner_starting_to_learn(self)
        if runner is not None:
            self._prepare_learning(runner)
        return self._obs

    def step(self, actions: torch.Tensor) -> tuple[TensorDict, torch.Tensor, torch.Tensor, dict[str, Any]]:
        """Step every lane, and start a new episode in those that end.

        Args:
            actions: A row for each lane.

        Returns:
            The observations, the rewards, the lanes that have ended, and the extras `time_outs`, `final_obs` and `log`.

        Raises:
            EnvspecError: If the actions have another shape, or on a fault for which the spec asks for an error.
        """
        shape = (self.num_envs, self.num_actions)
        if actions.shape != shape:
            raise EnvspecError(f"the actions have the shape {tuple(actions.shape)}, and must have {shape}")
        outcome = self._batch.step(actions.reshape(self.num_envs, *self.layout.actions.shape))
        self._run.after_step()

        self._obs, final_obs = self._batch.observations(self._run.moments_to_use)
        extras = {"time_outs": outcome.truncated, "final_obs": final_obs, "log": outcome.log}
        return self._obs, outcome.reward, outcome.done, extras

    def close(self) -> None:
        """Close the single envs, and any worker processes."""
        self._batch.close()

    def _prepare_learning(self, runner: OnPolicyRunner) -> None:
        has_own_state = self.plan.curriculum or any(group.normalize for group in self.layout.groups)
        if has_own_state and runner not in self._runners:
            raise EnvspecError(
                "this runner was made on another env, whose statistics and levels its checkpoints would hold; "
                "save it, make a new runner on this env, and call runner.load"
            )
        check_runner(runner, self.plan)
        runners.require_teachers_stats(runner, self)
        of_first_rank = self._run.before_learning(self.num_envs)
        if of_first_rank:
            self.restore(of_first_rank)
        self._observe_again()

    def _observe_again(self) -> None:
        self._obs, _ = self._batch.observations(self._run.moments_to_use)
