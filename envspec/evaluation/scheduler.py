"""Plays any episodes of one family, each with its own values, in one batch. Variants, margins and replays all use it.

    with closing(Scheduler(open_runner, lanes=512, seed=0)) as scheduler:
        for request, played in scheduler.play(player, [Request(plan, np.arange(8)) for plan in plans]):
            scheduler.add(what_to_try_next(request, played))

A row whose episode has ended takes the next that is waiting, of whichever request. An episode's draws follow from the
seed, its lane's number and its plan's values, so it is the same in any row and beside any others.
"""

import itertools
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import partial

from envspec.engines.base import Runner
from envspec.evaluation.acting import Acting
from envspec.evaluation.batch import SharedBatch, Watcher
from envspec.evaluation.playing import Played, Player
from envspec.evaluation.requests import Job, Request
from envspec.evaluation.seating import Seating
from envspec.plan.plan import Plan
from envspec.stopping import raise_if_stopped

Answers = Iterator[tuple[Request, Played | Exception]]


def _ignore(*_: object) -> None:
    pass


class Scheduler:
    """Plays requests whose plans differ only in their values. It keeps its envs until it is closed."""

    def __init__(
        self,
        open_runner: Callable[[Plan], AbstractContextManager[Runner]],
        lanes: int,
        seed: int,
        places: int = 1,
        block: int | None = None,
    ) -> None:
        """No env is made yet.

        Args:
            open_runner: Gives a runner of `lanes` rows for a plan's family. It is called again after a failure.
            lanes: The size of the batch, which is the same at every step.
            seed: Picks the starts and the draws.
            places: A divisor of `lanes`. The lane `i` then only takes a row that equals `i` modulo this.
            block: A divisor of `lanes`, for the policy to get that many rows at a time. By default it gets all.
        """
        self._open_runner = open_runner
        self._lanes = lanes
        self._seed = seed
        self._places = places
        self._block = block or lanes
        self._envs = ExitStack()
        self._runner: Runner | None = None
        self._seating: Seating | None = None

        self._requests: Iterator[Request] = iter(())
        self._next: deque[Job] = deque()  # these go before the rest of the requests
        self._under_way: list[Job] = []
        self._suspects: deque[Job] = deque()

    def play(
        self,
        player: Player,
        requests: Iterable[Request],
        marks: Collection[int] = (),
        on_trial: Callable[[Request], None] = _ignore,
        see: Watcher = _ignore,
    ) -> Answers:
        """Give each request as it is finished, with its episodes or with what the env or the policy has raised in it.

        Args:
            player: The policy.
            requests: What to play. Each is taken only when a row is free for it.
            marks: The numbers of steps after which each episode's return so far is noted.
            on_trial: Is called whenever a request's trial is finished.
            see: Is shown each start and each step.
        """
        self._requests = iter(requests)
        play_from = partial(self._play_from, player, marks, on_trial, see)
        while self._peek():
            try:
                yield from play_from(self._next.popleft(), is_alone=False)
            except Exception as error:
                if not self._under_way:  # it comes from `requests`
                    raise
                yield from self._blame(error, partial(play_from, is_alone=True))

    def add(self, requests: Iterable[Request]) -> None:
        """While playing, ask for more. They go before those of `play`'s own that have not begun."""
        self._next.extend(map(Job, requests))

    def cancel(self, requests: Collection[Request]) -> None:
        """While playing, withdraw some requests. They get no answer."""
        self._requests = filter(lambda request: request not in requests, self._requests)
        for jobs in (self._next, self._under_way, self._suspects):
            for job in [job for job in jobs if job.request in requests]:
                jobs.remove(job)
                if self._seating:
                    self._seating.drop(job)

    def close(self) -> None:
        """Release the envs. Further play makes new ones."""
        self._runner = None
        self._seating = None
        self._envs.close()

    def _peek(self) -> Job | None:
        if not self._next:
            self.add(itertools.islice(self._requests, 1))
        return self._next[0] if self._next else None

    def _play_from(
        self,
        player: Player,
        marks: Collection[int],
        on_trial: Callable[[Request], None],
        see: Watcher,
        first: Job,
        is_alone: bool,
    ) -> Answers:
        """Play a job and, unless it `is_alone`, all the next ones that can share its batch."""
        self._under_way = [first]
        plan = first.request.plan
        if self._runner is None:
            self._runner = self._envs.enter_context(self._open_runner(plan))
        acting = Acting(player, plan, self._runner.policy_xp, self._lanes, self._block)
        batch = SharedBatch(self._runner, plan, acting, self._lanes, self._seed, marks, see)

        def take() -> Job | None:
            job = None if is_alone else self._peek()
            if job is None or job.form != first.form:
                return None
            self._under_way.append(self._next.popleft())
            return job

        self._seating = Seating(batch, self._places, take, on_trial)
        for job in self._seating.play(first):
            self._under_way.remove(job)
            yield job.request, job.result()

    def _blame(self, error: Exception, play_alone: Callable[[Job], Answers]) -> Answers:
        """An error does not say which row it came from, so each job that was under way is finished by itself.

        If all the others get through, the error is the last one's. So none is lost, even if it would not come again.
        """
        self._discard_envs()
        self._suspects = deque(self._under_way)
        is_explained = False
        while self._suspects:
            job = self._suspects.popleft()
            if job.errors:
                yield job.request, job.result()
            elif not (self._suspects or is_explained):
                yield job.request, error
            else:
                try:
                    yield from play_alone(job)
                except Exception as own:
                    self._discard_envs()
                    is_explained = True
                    yield job.request, own

    def _discard_envs(self) -> None:
        """An env that has raised may be in any state, and may not even close."""
        raise_if_stopped()  # the error may be what an env has made of the interrupt
        with suppress(Exception):
            self.close()
