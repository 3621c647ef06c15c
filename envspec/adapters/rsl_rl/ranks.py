"""Makes one run of the processes that train together under `torchrun`, which PyTorch calls ranks.

Each rank has lanes of its own, and keeps the moments, the steps and the curriculum's results of those alone. The run's
statistics are the sum of these shares. So a sample counts once, and each engine still keeps a lane that blows up out of
its own share.
"""

import os
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
import torch.distributed as distributed

from envspec.plan.plan import Plan
from envspec.stages.curriculum import Results
from envspec.stages.moments import Moments, merge
from envspec.stats.statistics import Stats
from envspec.stats.training_progress import TrainingProgress

_NEVER = 2**30  # a number of episodes that no end of a curriculum reaches


class Ranks(NamedTuple):
    """This process's place among the ranks.

    Attributes:
        size: The number of ranks.
        own: This one's number.
        local: Its number on its machine, which picks its device.
    """

    size: int = 1
    own: int = 0
    local: int = 0

    @classmethod
    def of_this_process(cls) -> "Ranks":
        """Ask PyTorch, or else read torchrun's variables: a runner joins the ranks only after its env is made."""
        if is_joined():
            size = distributed.get_world_size()
            own = distributed.get_rank()
        else:
            size = int(os.getenv("WORLD_SIZE", "1"))
            own = int(os.getenv("RANK", "0"))
        if size <= 1:
            return cls()
        return cls(size, own, int(os.getenv("LOCAL_RANK", own)))

    def plan_of_one(self, plan: Plan) -> Plan:
        """Fit training's plan to a rank, which sees only its share of the steps and must not judge by itself."""
        curriculum = plan.curriculum
        if self.size == 1 or not curriculum:
            return plan
        schedules = tuple(each._replace(steps=each.steps / self.size) for each in curriculum.schedules)
        judges = tuple(each._replace(episodes=_NEVER) for each in curriculum.judges)
        return replace(plan, curriculum=replace(curriculum, schedules=schedules, judges=judges))

    def share_of(self, stats: Stats) -> Stats:
        """Take this rank's part of a whole run's statistics."""
        if self.size == 1:
            return stats

        def part(count: int) -> int:
            whole, remainder = divmod(count, self.size)
            return whole + (self.own < remainder)

        def share(moments: Moments) -> Moments:
            return Moments.of(moments.mean, moments.variance, part(moments.count))

        observations = {name: share(moments) for name, moments in stats.observations.items()}
        progress = stats.progress
        if progress:
            results = progress.results
            if results and self.own > 0:
                results = Results(np.zeros_like(results.episodes), np.zeros_like(results.total))
            progress = _with_counts(progress, part(progress.steps), progress.episodes, results)
        return Stats(observations, stats.returns and share(stats.returns), stats.layout, progress)

    def sum_of_shares(self, own: Stats, exchange: bool) -> Stats:
        """Add up the shares of all ranks, given this one's.

        With `exchange` it asks the others, which must then all do so. Otherwise theirs are taken to be like its own.
        """
        assert own.progress

        def of_all(*arrays: object) -> list[np.ndarray]:
            if exchange:
                return self._gathered([np.asarray(each, float) for each in arrays])
            return [np.stack([np.asarray(each, float)] * self.size) for each in arrays]

        # All goes into one message, and is taken out again in the same order.
        names = sorted(own.observations)
        moments = [own.observations[name] for name in names]
        if own.returns:
            moments.append(own.returns)
        sent = [values for each in moments for values in (each.count, each.mean, each.variance)]
        received = iter(of_all(*sent, own.progress.steps, own.progress.episodes, *(own.progress.results or ())))

        pooled = [_pooled(next(received), next(received), next(received)) for _ in moments]
        returns = pooled.pop() if own.returns else None
        steps = int(next(received).sum())
        episodes = int(next(received).max())
        results = None
        if own.progress.results:
            results = Results(next(received).sum(axis=0).astype(int), next(received).sum(axis=0))
        progress = _with_counts(own.progress, steps, episodes, results)
        return Stats(dict(zip(names, pooled, strict=True)), returns, own.layout, progress)

    def _gathered(self, arrays: list[np.ndarray]) -> list[np.ndarray]:
        """Each array as all the ranks have it, with the ranks first."""
        message = torch.from_numpy(np.concatenate([each.ravel() for each in arrays]))
        if distributed.get_backend() == "nccl":  # which carries only what is on a GPU
            message = message.cuda()
        messages = [torch.empty_like(message) for _ in range(self.size)]
        distributed.all_gather(messages, message)
        table = torch.stack(messages).numpy(force=True)
        parts = np.split(table, np.cumsum([each.size for each in arrays])[:-1], axis=1)
        return [part.reshape(self.size, *each.shape) for part, each in zip(parts, arrays, strict=True)]

    def from_each(self, value: object) -> list[object]:
        """Collect a small object from every rank. All of them must call this."""
        values: list[object] = [None] * self.size
        distributed.all_gather_object(values, value)
        return values


def is_joined() -> bool:
    """Tell whether the ranks can talk to each other yet."""
    return distributed.is_available() and distributed.is_initialized()


def _pooled(counts: np.ndarray, means: np.ndarray, variances: np.ndarray) -> Moments:
    total = Moments.of(means[0], variances[0], int(counts[0]))
    for count, mean, variance in zip(counts[1:], means[1:], variances[1:], strict=True):
        total = merge(total, int(count), mean, variance)
    return total


def _with_counts(progress: TrainingProgress, steps: int, episodes: int, results: Results | None) -> TrainingProgress:
    counts = TrainingProgress.after(steps, episodes)
    return replace(counts, levels=progress.levels, results=results, paths=progress.paths)
