"""Decides which trial each row of a batch plays, and when the rows whose episode has ended go on to the next."""

from collections import deque
from collections.abc import Callable, Iterator

import numpy as np

from envspec.episodes.faults import fatal_faults, raise_fatal
from envspec.errors import EnvspecError
from envspec.evaluation.batch import SharedBatch, Starting
from envspec.evaluation.requests import Job, Request
from envspec.stopping import raise_if_stopped

_FREE = -1


class Seating:
    """Plays jobs in a batch, first come first served.

    The lane `i` only takes a row that equals `i` modulo `places`. `take` gives another job when a row would go without,
    or None. `on_trial` is called whenever a trial is finished.
    """

    def __init__(
        self, batch: SharedBatch, places: int, take: Callable[[], Job | None], on_trial: Callable[[Request], None]
    ) -> None:
        self._batch = batch
        self._take = take
        self._on_trial = on_trial
        self._jobs: dict[Job, int] = {}  # those that are under way, each with a number of its own
        self._taken = 0
        self._waiting: list[deque[tuple[Job, Iterator[int]]]] = [deque() for _ in range(places)]

        # For each row: its job's number, which of that job's trials it plays, and which of that trial's episodes.
        lanes = len(batch.running)
        self._job = np.full(lanes, _FREE)
        self._trial = np.zeros(lanes, int)
        self._number = np.zeros(lanes, int)

    def play(self, first: Job) -> Iterator[Job]:
        """Give each job as it is finished, until no other can be taken."""
        self._enter(first)
        self._start()
        while np.any(self._job != _FREE):
            self._step_until_worth_a_start()
            for job in self._jobs_in(~self._batch.running):
                if job in self._jobs and self._collect(job):
                    self.drop(job)
                    yield job
            self._start()

    def drop(self, job: Job) -> None:
        """Play no more of a job."""
        if job in self._jobs:
            rows = self._job == self._jobs.pop(job)
            self._job[rows] = _FREE
            self._batch.running = self._batch.running & ~rows

    def _step_until_worth_a_start(self) -> None:
        """A start costs much the same for one row as for many, so the rows wait until they have lost as much."""
        batch = self._batch
        seated = int(np.count_nonzero(batch.running))
        running = seated
        lost_steps = 0
        while lost_steps < batch.start_cost * running:
            batch.step()
            raise_if_stopped()
            running = int(np.count_nonzero(batch.running))
            lost_steps += seated - running

    def _jobs_in(self, rows: np.ndarray) -> list[Job]:
        numbers = set(self._job[rows].tolist())
        return [job for job, number in self._jobs.items() if number in numbers]

    def _collect(self, job: Job) -> bool:
        """Take the ended episodes of a job out of their rows. Returns whether that has finished it."""
        plan = job.request.plan
        is_own = self._job == self._jobs[job]
        rows = np.flatnonzero(is_own & ~self._batch.running)
        places = self._trial[rows] * plan.trial + self._number[rows]
        played = self._batch.played(plan, rows)
        job.keep(places, played)
        for fault in fatal_faults(plan):
            for index in np.flatnonzero(played.episodes.faults[fault]):
                self._note_error(job, rows[index], fault)

        self._number[rows] += 1
        finished = rows[(self._number[rows] == plan.trial) | (places + 1 == job.count)]
        job.is_open[self._trial[finished]] = False
        self._job[finished] = _FREE
        for _ in finished:
            self._on_trial(job.request)

        # After an error, the trials that have begun are finished, so that the first one to have any is named.
        if len(finished) < np.count_nonzero(is_own):
            return False
        return bool(job.errors) or not job.is_open.any()

    def _note_error(self, job: Job, row: int, fault: str) -> None:
        plan = job.request.plan
        episode = int(job.request.lanes[self._trial[row]] * plan.trial + self._number[row])
        masks = self._batch.state.episode.action_mask
        mask = None if masks is None else masks[[row]]
        try:
            raise_fatal(plan, {fault: np.ones(1)}, mask, lambda _: (f"episode {episode}", f"of {plan.name}"))
        except EnvspecError as error:
            job.errors.setdefault(episode, error)

    def _start(self) -> None:
        """Start the next episode of each trial that goes on, and new trials in the free rows."""
        batch = self._batch
        is_free = self._job == _FREE
        if is_free.all():
            self._seat(is_free)
            batch.acting.forget_all()
        elif is_free.any() and batch.acting.can_forget_some():
            self._seat(is_free)
            batch.acting.forget(is_free)

        groups = []
        for job in self._jobs_in(~batch.running):
            rows = np.flatnonzero((self._job == self._jobs[job]) & ~batch.running)
            request = job.request
            groups.append(Starting(rows, request.plan.values, request.lanes[self._trial[rows]], self._number[rows]))
        if groups:
            batch.start(groups)

    def _seat(self, is_free: np.ndarray) -> None:
        for row in np.flatnonzero(is_free).tolist():
            found = self._next_trial(row % len(self._waiting))
            if found:
                job, self._trial[row] = found
                self._job[row] = self._jobs[job]
                self._number[row] = 0

    def _next_trial(self, place: int) -> tuple[Job, int] | None:
        waiting = self._waiting[place]
        while waiting or self._take_a_job():
            job, trials = waiting[0]
            trial = next(trials, None)
            if trial is not None and job in self._jobs and not job.errors:
                return job, trial
            waiting.popleft()
        return None

    def _take_a_job(self) -> bool:
        """Quick places could run far ahead of the others, so there are never more jobs than rows."""
        job = self._take() if len(self._jobs) < len(self._job) else None
        if job is None:
            return False
        self._enter(job)
        return True

    def _enter(self, job: Job) -> None:
        self._jobs[job] = self._taken
        self._taken += 1
        trials = np.flatnonzero(job.is_open)
        places = job.request.lanes[trials] % len(self._waiting)
        for place, waiting in enumerate(self._waiting):
            waiting.append((job, iter(trials[places == place])))
