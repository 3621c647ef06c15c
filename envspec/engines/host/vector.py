"""The host engine as a Gymnasium vector env."""

import copy
import itertools
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from envspec.compat.gymnasium import add_lane_info
from envspec.engines.host.batch import HostBatch, Step, snapshot
from envspec.engines.host.clients import flattened, is_called_by_torchrl, with_episode
from envspec.errors import EnvspecError
from envspec.kinds.base import Source
from envspec.plan.plan import Plan
from envspec.stages.arrays import tree_map
from envspec.stages.statistics import Stats

_PLAIN = {float, int, bool, np.float64, np.float32, np.int64, np.bool_}


class HostEnv(VectorEnv[Any, Any, Any]):
    """`num_envs` Gymnasium envs, with every stage run once over the batch.

    Beside each observation, the info has `params`, and `action_mask` and `task` where the spec has them. An episode's
    last info also has `episode_return` (raw), `episode_length` and `metrics`, and the first two again as `r` and `l`
    of `episode`.
    """

    closed = True  # until there is something to close, also in a copy that failed

    def __init__(
        self,
        plan: Plan,
        source: Source,
        num_envs: int,
        stats: Stats | None = None,
        first_lane: int = 0,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        workers: int = 0,
    ) -> None:
        self.autoreset_mode = _autoreset_mode(autoreset_mode)
        self._batch = HostBatch(plan, source, num_envs, stats, first_lane, render_mode, workers)
        self._everyone = np.ones(num_envs, bool)
        self._is_flat = False  # whether infos have no dicts within them
        self.closed, self.num_envs, self.layout = False, num_envs, plan.layout
        self.single_observation_space = copy.deepcopy(plan.wiring.observation_space)
        self.single_action_space = copy.deepcopy(plan.wiring.action_space)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.metadata = {**self._batch.ask("get", [0], "metadata")[0], "autoreset_mode": self.autoreset_mode}
        self.render_mode = self._batch.ask("get", [0], "render_mode")[0]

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

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Start new episodes. After a failed step or reset, only this, for all lanes, lets the env go on.

        Args:
            seed: Starts the lanes' draws over: one number, or a list with one for each lane.
            options: May have `tasks` and `reset_mask`; the rest goes to the envs.

        Returns:
            The first observations and their info.

        Raises:
            EnvspecError: If the seed, the tasks or the mask do not fit the lanes.
        """
        obs = self._batch.reset(seed, options)
        super().reset(seed=int(seed) if isinstance(seed, int | np.integer) else None)
        self._is_flat = self.autoreset_mode is AutoresetMode.SAME_STEP and is_called_by_torchrl()
        return obs, flattened(self._info()) if self._is_flat else self._info()

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        """Step every lane.

        Args:
            actions: One action for each lane.

        Returns:
            The observations, rewards, terminations, truncations and info. All of their arrays are the caller's.

        Raises:
            EnvspecError: If an action does not fit the action space, which changes nothing; if the env needs a reset;
                or on a fault for which the spec asks for an error.
        """
        step = self._batch.step(actions, self.autoreset_mode)
        info = self._info()
        if step.done:
            info = self._with_last_words(info, step)
        return step.obs, step.reward, step.terminated, step.truncated, flattened(info) if self._is_flat else info

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Call a method of each single env, or get an attribute that is not one."""
        return tuple(self._batch.ask("call", None, name, args, kwargs))

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return tuple(self._batch.ask("get", None, name))

    def set_attr(self, name: str, values: Any) -> None:
        """Set an attribute of each single env. A list or tuple has one value for each."""
        each = values if isinstance(values, list | tuple) else [values] * self.num_envs
        if len(each) != self.num_envs:
            raise EnvspecError(f"a list of values for {name} needs one for each of the {self.num_envs} lanes")
        self._batch.lanes.pool.map("set", range(self.num_envs), [(name, value) for value in each])

    def render(self) -> Any:
        return self.call("render")

    def close_extras(self, **kwargs: Any) -> None:
        self._batch.lanes.pool.close()

    def _info(self) -> dict[str, Any]:
        batch = self._batch
        infos, notes = batch.lanes.infos, _with_masks(batch.notes(batch.lanes.episode), self._everyone.copy())
        return self._stacked(infos) | notes if any(infos) else notes

    def _with_last_words(self, info: dict[str, Any], step: Step) -> dict[str, Any]:
        batch, done = self._batch, step.terminated | step.truncated
        summary = _with_masks(batch.summary(step.ended), done)
        record = {"r": step.ended.total * done, "l": step.ended.age * done, "_r": done, "_l": done}
        episode = {"episode": record, "_episode": done}
        if self.autoreset_mode is not AutoresetMode.SAME_STEP:
            return with_episode(info | summary, episode, batch.plan.rewards)
        final_obs = np.full(self.num_envs, None, object)
        for row in step.done:
            final_obs[row] = tree_map(lambda values: values[row], step.final_obs)  # noqa: B023 - used at once
        final_info = self._stacked([step.final_infos.get(row, {}) for row in range(self.num_envs)])
        final_info |= _with_masks(batch.notes(step.ended), done) | summary
        # Gymnasium's single wrapper leaves the record in the final info, and its vector wrapper beside it.
        info |= {"final_obs": final_obs, "_final_obs": done, "final_info": episode | final_info, "_final_info": done}
        return with_episode(info, episode, batch.plan.rewards)

    def _stacked(self, infos: list[dict[str, Any]]) -> dict[str, Any]:
        """As Gymnasium stacks infos, but a column at a time where the values are plain numbers."""
        stacked: dict[str, Any] = {}
        for key in dict.fromkeys(itertools.chain.from_iterable(infos)):
            values = [info.get(key, False) for info in infos]  # False becomes a zero of the column's type
            if _PLAIN.issuperset(map(type, values)):
                stacked[key], stacked[f"_{key}"] = np.array(values), np.array([key in info for info in infos])
            else:
                for row, info in enumerate(infos):
                    if key in info:
                        add_lane_info(self, stacked, {key: snapshot(info[key])}, row)
        return stacked


def _with_masks(values: dict[str, Any], lanes: np.ndarray) -> dict[str, Any]:
    """Beside each key `k`, Gymnasium expects `_k`: the lanes that have it."""
    masked = {}
    for key, value in values.items():
        masked[key], masked[f"_{key}"] = _with_masks(value, lanes) if isinstance(value, dict) else value, lanes
    return masked


def _autoreset_mode(mode: AutoresetMode | str) -> AutoresetMode:
    for member in AutoresetMode:
        if mode in (member, member.value, member.name.lower()):
            return member
    raise EnvspecError(
        f"autoreset_mode must be a gymnasium.vector.AutoresetMode, or next_step, same_step or disabled; got {mode!r}"
    )
