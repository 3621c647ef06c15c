"""Where the single envs live: in this process, or spread over workers."""

import traceback
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv

from envspec.errors import EnvspecError
from envspec.sources.base import Recipe
from envspec.sources.lane import Duties, Lane

Arguments = Iterable[tuple[Any, ...]]


class LocalPool:
    def __init__(self, recipe: Recipe, duties: Duties, render_mode: str | None, count: int) -> None:
        self._lanes = [Lane(recipe, duties, render_mode) for _ in range(count)]

    def map(self, method: str, rows: Sequence[int], arguments: Arguments) -> list[Any]:
        """Call a method of `Lane` on some of the lanes, each with its own arguments."""
        lanes = self._lanes
        return [getattr(lanes[row], method)(*own) for row, own in zip(rows, arguments, strict=True)]

    def close(self) -> None:
        for lane in self._lanes:
            lane.env.close()


class WorkerPool:
    """Each worker holds a run of lanes. Gymnasium's async env carries the requests as actions."""

    def __init__(self, recipe: Recipe, duties: Duties, render_mode: str | None, count: int, workers: int) -> None:
        shares = np.array_split(np.arange(count), min(workers, count))
        self._homes = [(worker, index) for worker, share in enumerate(shares) for index in range(len(share))]
        shells = [partial(_Shell, partial(LocalPool, recipe, duties, render_mode, len(share))) for share in shares]
        try:
            # Spawned, because forking a process that has threads can deadlock.
            self._workers = AsyncVectorEnv(shells, shared_memory=False, copy=False, context="spawn")
        except (EOFError, OSError) as error:
            raise EnvspecError(
                'a worker could not start; is the script guarded by `if __name__ == "__main__":`?'
            ) from error

    def map(self, method: str, rows: Sequence[int], arguments: Arguments) -> list[Any]:
        requests: list[Any] = [(method, [], []) for _ in range(self._workers.num_envs)]
        for row, own in zip(rows, arguments, strict=True):
            worker, index = self._homes[row]
            requests[worker][1].append(index)
            requests[worker][2].append(own)
        try:
            replies: Any = self._workers.step(tuple(requests))[0]
        except (EOFError, OSError) as error:
            raise self._death() from error
        for reply in replies:
            if isinstance(reply, Exception):
                raise reply
        results = [iter(reply) for reply in replies]
        return [next(results[self._homes[row][0]]) for row in rows]

    def close(self) -> None:
        try:
            self._workers.close()
        except (EOFError, OSError):
            self._death()

    def _death(self) -> RuntimeError:
        processes = self._workers.processes
        for process in processes:
            process.join(0.2)
        dead = [f"worker {i} died with exit code {p.exitcode}" for i, p in enumerate(processes) if not p.is_alive()]
        for process in processes:
            process.terminate()
            process.join()
        self._workers.closed = True
        return RuntimeError(f"{'; '.join(dead) or 'a worker stopped answering'}. Run without workers= to see why")


class _Anything(gymnasium.Space[Any]):
    """Gymnasium passes the values of a space that it does not know as they are."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Anything)

    def __hash__(self) -> int:
        return 0


class _Shell(gymnasium.Env[Any, Any]):
    observation_space = action_space = _Anything()

    def __init__(self, make_pool: Any) -> None:
        self.metadata = {"render_modes": []}
        self._make_pool = make_pool
        self._pool: LocalPool | None = None  # made on first use: Gymnasium also builds a shell in the parent

    def step(self, request: Any) -> Any:
        try:
            self._pool = self._pool or self._make_pool()
            reply: Any = self._pool.map(*request)
        except Exception as error:  # Gymnasium would shut the worker down
            error.add_note(f"In a worker:\n{traceback.format_exc()}")
            reply = error
        return reply, 0.0, False, False, {}

    def close(self) -> None:
        if self._pool:
            self._pool.close()
