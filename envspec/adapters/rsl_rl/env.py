"""Presents either engine as rsl_rl's `VecEnv`, and refuses a runner that would normalize a second time."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from rsl_rl.env import VecEnv
from rsl_rl.runners import OnPolicyRunner
from tensordict import TensorDict

from envspec.adapters.rsl_rl.batches import Batch, BatchOnHost, Step
from envspec.compat.rsl_rl import runner_starting_to_learn
from envspec.errors import EnvspecError, listing
from envspec.pipeline import Pipeline, compiled_spec
from envspec.plan.layout import Layout, Structure
from envspec.plan.plan import Plan, env_repr
from envspec.sections.episode.stage import steps_left, with_room_for_cuts
from envspec.stages.statistics import Stats
from envspec.stages.training_progress import Levels, log_entries
from envspec.types import Array, ArrayTree


def make_env(pipeline: Pipeline, num_envs: int, variant: str | None = None, *, seed: int = 0, **options: Any) -> VecEnv:
    """Make an env for rsl_rl's runners. It is reset here, as they never do that.

    Args:
        pipeline: The spec to train on, of any kind.
        num_envs: The number of lanes.
        variant: The name of an eval variant, or None for training.
        seed: Picks the starts and the draws.
        **options: Those of `Pipeline.make_train`, such as `stats`, `resume` and `threads`.

    Returns:
        The env. Its observations have each group under its name, and its `stats` are the normalization statistics.

    Raises:
        EnvspecError: If the actions are not continuous, there is no such variant, or an argument is wrong.
    """
    compiled, actions = compiled_spec(pipeline), pipeline.layout.actions
    if actions.kind != "box" or np.dtype(actions.dtype).kind != "f":
        raise EnvspecError(f"rsl_rl takes only continuous actions, and {pipeline.name} has others; use SB3 or RLlib")
    plan = with_room_for_cuts(compiled.program.plan(compiled.program.variant_or_training(variant)))
    env = compiled.make_env_with(plan, variant, num_envs, options)
    if compiled.engine.name == "host":
        return SpecVecEnv(pipeline.name, plan, BatchOnHost(env, seed))
    from envspec.adapters.rsl_rl.on_jax import BatchOnJax

    return SpecVecEnv(pipeline.name, plan, BatchOnJax(env, seed))


class SpecVecEnv(VecEnv):
    """A spec's env in rsl_rl's conventions.

    Attributes:
        layout: What the policy sees and does.
        step_dt: The seconds of a policy step, by which rsl_rl scales its intrinsic rewards; 1 if the env does not tell.
    """

    def __init__(self, name: str, plan: Plan, batch: Batch) -> None:
        """Wrap some lanes.

        Args:
            name: The spec's name.
            plan: The plan that they run.
            batch: The lanes.
        """
        self._batch, self._plan, self.layout, self.device = batch, plan, plan.layout, batch.device
        self.num_envs, self.num_actions = len(batch.episodes.step_count), len(plan.layout.actions.slots)
        self.max_episode_length, self.step_dt = int(plan.values.time_limit), (plan.layout.period_us or 1e6) / 1e6
        self.cfg = {"spec": name, "variant": plan.name, "fingerprint": plan.layout.fingerprint}
        self._obs, self._has_curriculum = self._groups(batch.first_obs), bool(plan.curriculum)

    def __repr__(self) -> str:
        return env_repr("rsl_rl VecEnv", self._plan, self.num_envs)

    @property
    def unwrapped(self) -> Self:
        """The env itself, where rsl_rl's extensions look for `step_dt`."""
        return self

    @property
    def stats(self) -> Stats:
        """The normalization statistics as they are now."""
        return self._batch.stats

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
        self._batch.set_levels(levels)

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
        """Read the latest observations.

        Returns:
            Each group under its name, in float32. Later steps do not change them.

        Raises:
            EnvspecError: If a runner is starting to learn, and one of its models would normalize a group again, or
                would lose its recurrent state within a trial.
        """
        if runner := runner_starting_to_learn(self):
            require_single_normalization(runner, self.layout)
            if self._plan.trial > 1 and runner.alg.get_policy().is_recurrent:
                raise EnvspecError(
                    "rsl_rl clears a recurrent actor's state after each episode, and `tasks.episodes` asks to keep it "
                    f"for {self._plan.trial}; set that to 1, or use an actor without a state"
                )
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
        if actions.shape != (shape := (self.num_envs, self.num_actions)):
            raise EnvspecError(f"the actions have the shape {tuple(actions.shape)}, and must have {shape}")
        step, tensor = self._batch.step(actions.reshape(self.num_envs, *self.layout.actions.shape)), self._batch.tensor
        self._obs, time_outs = self._groups(step.obs), tensor(step.truncated)
        final_obs = self._obs if step.final_obs is step.obs else self._groups(step.final_obs)
        extras = {"time_outs": time_outs, "final_obs": final_obs, "log": self._log(step)}
        return self._obs, tensor(step.reward).float(), tensor(step.terminated) | time_outs, extras

    def close(self) -> None:
        """Close the single envs, and any worker processes."""
        self._batch.close()

    def _groups(self, obs: ArrayTree) -> TensorDict:
        return as_tensordict(by_group(self.layout.structure, obs), self._batch.tensor)

    def _log(self, step: Step) -> dict[str, torch.Tensor]:
        """The runner averages each key over an iteration, so an episode's values come only in its last step."""
        tensor = self._batch.tensor
        log = {name: tensor(values).float().mean() for name, values in step.step_metrics.items()}
        if self._has_curriculum:
            log |= {name: torch.tensor(level) for name, level in log_entries(self.levels).items()}
        if (ended := tensor(step.is_reported)).any():
            of_episodes = {"raw_return": step.episode_return, **step.metrics}
            log |= {name: tensor(values)[ended].float() for name, values in of_episodes.items()}
            log |= {f"errors/{name}": tensor(counts).sum().float() for name, counts in self._batch.errors.items()}
        return log


def by_group(structure: Structure, obs: Any) -> dict[str, Array]:
    """Take an observation apart.

    Args:
        structure: Its form, with the name of a group in the place of each array.
        obs: The observation. A dict may lack some of the keys.

    Returns:
        Its arrays by the names of their groups.
    """
    if isinstance(structure, str):
        return {structure: obs}
    keys: Sequence[Any] = [key for key in structure if key in obs] if isinstance(structure, dict) else range(len(obs))
    return {name: values for key in keys for name, values in by_group(structure[key], obs[key]).items()}


def as_tensordict(groups: Mapping[str, Array], tensor: Callable[[Array], torch.Tensor]) -> TensorDict:
    """Convert some groups for rsl_rl's models, which take floats, and at least one axis after the lanes.

    Args:
        groups: The arrays by their groups' names.
        tensor: Converts one array.

    Returns:
        The tensors under the same names.
    """
    tensors = {name: tensor(values).float() for name, values in groups.items()}
    lanes = len(next(iter(tensors.values())))
    return TensorDict({name: each[:, None] if each.ndim == 1 else each for name, each in tensors.items()}, [lanes])


def require_single_normalization(runner: OnPolicyRunner, layout: Layout) -> None:
    """Refuse a runner that normalizes what the spec has normalized already.

    Args:
        runner: The runner.
        layout: The layout of its env.

    Raises:
        EnvspecError: With the model and the groups.
    """
    normalized = {group.name for group in layout.groups if group.normalize}
    for role, groups in runner.cfg["obs_groups"].items():
        if runner.cfg.get(role, {}).get("obs_normalization") and (twice := normalized.intersection(groups)):
            raise EnvspecError(
                f"the spec normalizes the group {listing(sorted(twice))}, and rsl_rl's {role} would do so again; set "
                f"obs_normalization to False for the {role}, or remove `normalize` from the spec"
            )
