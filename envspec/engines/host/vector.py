"""The host engine as a Gymnasium vector env, which is what a pipeline's factories give for a host kind.

The work is done by `batch.HostBatch`. This module adds the spaces, and Gymnasium's conventions for infos.
"""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from envspec.compat.gymnasium import add_lane_info
from envspec.engines.host.batch import Finals, HostBatch, Seed
from envspec.engines.host.clients import flattened, is_called_by_torchrl, with_episode
from envspec.engines.host.infos import episode_info, row_of, snapshot
from envspec.episodes.record import StepRecord
from envspec.errors import EnvspecError
from envspec.kinds.base import OpenedEnv
from envspec.kinds.infos import InfoTable, are_empty
from envspec.kinds.simulation import Info
from envspec.plan.plan import Plan, env_repr
from envspec.stats.statistics import Stats
from envspec.stats.training_progress import Levels
from envspec.types import Array


class HostEnv(VectorEnv[Any, Any, Any]):
    """`num_envs` Gymnasium envs or MuJoCo simulations, with every stage run once over the batch.

    Beside each observation, the info has `params`, and `action_mask` and `task` where the spec has them. An episode's
    last info also has `episode_return` (raw), `episode_length` and `metrics`, and the first two again as `r` and `l`
    of `episode`.
    """

    closed = True  # until there is something to close, also in a copy that failed

    def __init__(
        self,
        plan: Plan,
        opened: OpenedEnv,
        num_envs: int,
        stats: Stats | None = None,
        first_lane: int = 0,
        *,
        resume: bool = False,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        **options: object,
    ) -> None:
        """Make the envs. A pipeline's `make_train`, `make_eval` and `make_pair` call this, and pass on the options.

        Args:
            stats: The statistics to start from, or to keep.
            first_lane: The number of the first lane, from which the draws follow.
            resume: Whether training goes on from the steps, the levels and the episodes in `stats`.
            autoreset_mode: When a lane starts again: "next_step", "same_step" or "disabled".
            render_mode: Passed on to each env.
            **options: Those of the kind. For gymnasium, `workers` is the number of processes to spread the envs over,
                or 0 to keep them in this one. For mujoco, `threads` is the number of threads. Default: all cores.

        Raises:
            EnvspecError: If an argument is wrong.
        """
        self.autoreset_mode = _autoreset_mode(autoreset_mode)
        self._batch = HostBatch(plan, opened, num_envs, stats, first_lane, resume, render_mode=render_mode, **options)
        self._everyone = np.ones(num_envs, bool)
        self._is_flat = False  # whether infos have no dicts within them
        self.closed = False

        self.num_envs = num_envs
        self.layout = plan.layout
        self.single_observation_space = copy.deepcopy(plan.wiring.observation_space)
        self.single_action_space = copy.deepcopy(plan.wiring.action_space)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.metadata = {**self._batch.ask("get", [0], "metadata")[0], "autoreset_mode": self.autoreset_mode}
        self.render_mode = self._batch.ask("get", [0], "render_mode")[0]

    def __repr__(self) -> str:
        return env_repr("HostEnv", self._batch.plan, self.num_envs)

    @property
    def stats(self) -> Stats:
        """The statistics as they are now. Later steps do not change the object that this returns."""
        return self._batch.stats

    @stats.setter
    def stats(self, stats: Stats) -> None:
        self._batch.stats = stats

    @property
    def errors(self) -> dict[str, np.ndarray]:
        """For each lane, how often each fault has come."""
        return {name: counts.copy() for name, counts in self._batch.errors.items()}

    @property
    def levels(self) -> Levels:
        """For each path of the curriculum, its levels below and above the centre. In a variant they are all 1."""
        return self._batch.levels

    def set_levels(self, levels: Mapping[str, float | tuple[float, float]]) -> None:
        """Give some curriculum paths one level for both ends, or a pair, for the next step's draws and episodes.

        Raises:
            EnvspecError: If a path is unknown or follows a schedule, a level is not from 0 to 1, or this is a variant.
        """
        self._batch.set_levels(levels)

    def reset(self, *, seed: Seed = None, options: Info | None = None) -> tuple[Any, Info]:
        """Start new episodes. After a failed step or reset, only this, for all lanes, lets the env go on.

        Args:
            seed: Starts the lanes' draws over: one number, or a list with one for each lane.
            options: May have `tasks` and `reset_mask`; the rest goes to the envs.

        Raises:
            EnvspecError: If the seed, the tasks or the mask do not fit the lanes.
        """
        obs = self._batch.reset(seed, options)
        super().reset(seed=int(seed) if isinstance(seed, int | np.integer) else None)
        self._is_flat = self.autoreset_mode is AutoresetMode.SAME_STEP and is_called_by_torchrl()
        info = self._info()
        return obs, flattened(info) if self._is_flat else info

    def step(self, actions: object) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, Info]:
        """Step every lane.

        Returns:
            The observations, rewards, terminations, truncations and info. All of their arrays are the caller's.

        Raises:
            EnvspecError: If an action does not fit the action space, which changes nothing; if the env needs a reset;
                or on a fault for which the spec asks for an error.
        """
        obs, reward, record, finals = self._batch.advance(actions, self.autoreset_mode)
        info = self._info()
        if finals or self._batch.idle is not None:
            info = self._with_episode_ends(info, record, finals)
        if self._is_flat:
            info = flattened(info)
        return obs, reward, record.terminated, record.truncated, info  # type: ignore[return-value]

    def call(self, name: str, *args: object, **kwargs: object) -> tuple[Any, ...]:
        """Call a method of each single env or of its wrappers, or get an attribute that is no method."""
        return _as_tuple(self._batch.ask("call", None, name, args, kwargs))

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """Read an attribute of each single env, or of its wrappers."""
        return _as_tuple(self._batch.ask("get", None, name))

    def set_attr(self, name: str, values: object) -> None:
        """Set an attribute of each single env or wrapper, to one value, or from a list or tuple with one for each.

        Raises:
            EnvspecError: If a list has another length.
        """
        each = values if isinstance(values, list | tuple) else [values] * self.num_envs
        if len(each) != self.num_envs:
            raise EnvspecError(f"a list of values for {name} needs one for each of the {self.num_envs} lanes")
        self._batch.lanes.simulation.ask("set", range(self.num_envs), [(name, value) for value in each])

    def render(self) -> Any:
        """Return what each single env's `render` gives."""
        return self.call("render")

    def close_extras(self, **kwargs: object) -> None:
        """Close the single envs. Gymnasium's `close` calls this."""
        self._batch.lanes.simulation.close()

    def _info(self) -> Info:
        batch = self._batch
        infos = batch.lanes.simulation.infos
        added = _with_masks(batch.step_info(batch.lanes.episode), self._everyone.copy())
        return added if are_empty(infos) else self._stacked(infos) | added

    def _with_episode_ends(self, info: Info, record: StepRecord, finals: Finals | None) -> Info:
        summary = {}
        episode = {}
        if record.counts is record.done or record.counts.any():
            counts = record.counts.copy()
            summary = _with_masks(episode_info(record), counts)
            returns = record.episode_return * counts
            lengths = record.episode_length * counts
            episode = {"episode": {"r": returns, "l": lengths, "_r": counts, "_l": counts}, "_episode": counts}
        if finals is None:
            return with_episode(info | summary, episode, self._batch.plan.rewards)

        done = record.done
        final_obs = np.empty(self.num_envs, object)
        final_infos: list[Info] = [{}] * self.num_envs
        for index, row in enumerate(finals.rows.tolist()):
            final_obs[row] = row_of(finals.last_obs, index)
            final_infos[row] = finals.infos[index]
        final_info = {} if are_empty(finals.infos) else self._stacked(final_infos)
        final_info |= _with_masks(self._batch.step_info(finals.episode), done) | summary
        # Gymnasium's single wrapper leaves `episode` in the final info, and its vector wrapper beside it.
        info |= {"final_obs": final_obs, "_final_obs": done, "final_info": episode | final_info, "_final_info": done}
        return with_episode(info, episode, self._batch.plan.rewards)

    def _stacked(self, infos: Sequence[Info]) -> Info:
        """As Gymnasium stacks infos, but a column at a time where the values are plain numbers."""
        stacked: Info = {}
        table = InfoTable.of(infos)
        others = set()
        for key in table.all_keys:
            numbers = table.numbers(key)
            if numbers:
                stacked[key], stacked[f"_{key}"] = numbers
            else:
                others.add(key)
        for row, info in enumerate(infos if others else ()):
            add_lane_info(self, stacked, {key: snapshot(value) for key, value in info.items() if key in others}, row)
        return stacked


def batch_of(env: HostEnv) -> HostBatch:
    """Get at the batch inside a vector env, to wrap it in another trainer's conventions."""
    return env._batch


def _with_masks(values: Info, lanes: Array) -> Info:
    """Beside each key `k`, Gymnasium expects `_k`: the lanes that have it."""
    masked = {}
    for key, value in values.items():
        masked[key] = _with_masks(value, lanes) if isinstance(value, dict) else value
        masked[f"_{key}"] = lanes
    return masked


def _autoreset_mode(mode: AutoresetMode | str) -> AutoresetMode:
    for member in AutoresetMode:
        if mode in (member, member.value, member.name.lower()):
            return member
    raise EnvspecError(
        f"autoreset_mode must be a gymnasium.vector.AutoresetMode, or next_step, same_step or disabled; got {mode!r}"
    )


def _as_tuple(answers: Sequence[Any]) -> Any:
    """What is no list makes its entries as they are read, as all together would take too much memory."""
    return tuple(answers) if isinstance(answers, list) else answers
