"""Plays a policy on each variant, and hands the episodes to a `Report`. This is `envspec.evaluate`."""

import math
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from numbers import Real
from typing import TypeVar

import numpy as np

from envspec.engines.base import Runner
from envspec.errors import EnvspecError, cause_of, listing, require_whole
from envspec.evaluation.draws import other_draws
from envspec.evaluation.evaluated import MARGINS_OF, VIDEOS_OF, WORST_OF, Details, Threshold, trial_length
from envspec.evaluation.margins import FailedSearch, MarginSearch
from envspec.evaluation.measure import measure_named
from envspec.evaluation.playing import Batches, GivenPolicy, Played, player_of
from envspec.evaluation.report import Report
from envspec.evaluation.requests import Request
from envspec.evaluation.results import Episodes, too_few_trials
from envspec.evaluation.scheduler import Scheduler
from envspec.evaluation.standing import sound_scores
from envspec.evaluation.tables import failure_lines
from envspec.evaluation.time_limits import Course, marks_of_default
from envspec.evaluation.worst.case import WorstCase
from envspec.evaluation.worst.confirming import Confirmation
from envspec.evaluation.worst.finding import Found, WorstSearch
from envspec.limits import MAX_REPORT_EPISODES, require_within
from envspec.pipeline import Pipeline, compiled_spec, program_of
from envspec.plan.plan import Plan
from envspec.progress import progress_bar
from envspec.spec.variants import Variant
from envspec.stats.statistics import Stats
from envspec.stopping import raise_if_stopped

_MOST_LISTED = 20

T = TypeVar("T")


class TooFewTrials(UserWarning):
    """An evaluation's episodes make too few trials for its intervals to mean much."""


def evaluate(
    pipeline: Pipeline,
    policy: GivenPolicy | Mapping[str, GivenPolicy],
    episodes: int = 100,
    seed: int = 0,
    stats: Stats | Mapping[str, Stats | None] | None = None,
    variants: Iterable[str] | None = None,
    *,
    num_envs: int | None = None,
    margins: float | None = None,
    by: str | None = None,
    worst: bool = False,
) -> Report:
    """Play exactly `episodes` episodes on each variant.

    Episode `i` is the first of lane `i` in every variant, so differences are paired and short episodes are not
    favoured. With trials, each lane plays one trial.

    Args:
        policy: A policy, or "random"; or, to compare several, a dict of them by name.
        episodes: How many episodes each policy plays on each variant.
        seed: Picks the starts, the draws and the noise.
        stats: Training's statistics or, for several policies, a dict of them by name.
        variants: The names of variants and sweeps. Default: all.
        num_envs: The most lanes in one batch. It changes no result but for rounding.
        margins: A mean return. Each path is then moved from `nominal` until the policy falls below it, and the
            report's `margins` say where.
        by: A metric's name. The verdict, `margins` and `worst` then go by that metric, in the place of the return.
        worst: Whether to search inside training's ranges for the values that are worst together. The report's `worst`
            has them, confirmed on new episodes, and `save` writes them as worst.yaml.

    Raises:
        EnvspecError: At once, if an argument is wrong or above its limit.
        Exception: The first that the env or a policy raised, once the other variants have been played. A note on it
            names each variant that failed, and its attribute `report` holds the other results, or None.
        KeyboardInterrupt: At Ctrl-C. Its `report` holds what was finished, marked as cut short, or is None.
    """
    require_whole("seed", seed, 0, bits=32)
    batches = Batches.of(pipeline, seed, episodes, num_envs)
    evaluation = Evaluation(pipeline, policy, stats, variants, batches, margins, by, is_replayable=False, worst=worst)
    try:
        evaluation.play()
    except KeyboardInterrupt as interrupt:
        evaluation.mark_as_cut_short()
        report = evaluation.report()
        vars(interrupt)["report"] = report if report.variants else None
        raise

    report = evaluation.report()
    error = evaluation.error
    if error is None:
        return report
    error.add_note(describe_failures(report))
    if report.variants:
        error.add_note(f"The results on {listing(report.variants)} are in this error's `report`.")
    vars(error)["report"] = report if report.variants else None
    raise error


class Evaluation:
    """One evaluation under way.

    What the env or a policy raises is recorded, and all the rest is still played. `error` is the first such exception.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        policy: GivenPolicy | Mapping[str, GivenPolicy],
        stats: Stats | Mapping[str, Stats | None] | None,
        variants: Iterable[str] | None,
        batches: Batches,
        margins: float | None = None,
        by: str | None = None,
        is_replayable: bool = True,
        worst: bool = False,
    ) -> None:
        """Check the arguments, which are those of `evaluate`. Nothing is played yet.

        If it `is_replayable`, each episode is rounded as in its replay, at some cost in speed.
        """
        self._measure = measure_named(program_of(pipeline), by)
        name = self._measure.name
        is_number = isinstance(margins, Real) and not isinstance(margins, bool) and math.isfinite(margins)
        if margins is not None and not is_number:
            raise EnvspecError(f"margins is the mean {name} past which a policy counts as broken; got {margins!r}")
        named = policy if isinstance(policy, Mapping) else {"policy": policy}
        if not named:
            raise EnvspecError("`policy` is an empty dict; give at least one policy")

        self._pipeline = pipeline
        self._compiled = compiled_spec(pipeline)
        self._batches = batches
        self._is_replayable = is_replayable
        self._chosen = choose_variants(pipeline, variants)
        episodes = len(named) * len(self._chosen) * int(batches.episodes)
        require_within("the number of episodes over all variants and policies", episodes, MAX_REPORT_EPISODES)

        given = stats if isinstance(stats, Mapping) else dict.fromkeys(named, stats)
        self._players = {name: player_of(pipeline, each, given.get(name)) for name, each in named.items()}
        warning = too_few_trials(batches.trials, trial_length(self._compiled.program))
        if warning:
            warnings.warn(warning, TooFewTrials, stacklevel=3)

        self._played: dict[str, dict[str, Episodes]] = {name: {} for name in named}
        self._failures: dict[str, dict[str, str]] = {}
        self.error: Exception | None = None
        self._under_way = f"the variant {self._chosen[0].name}"
        self.details = Details(
            courses={name: {} for name in named}, by=self._measure.metric, worst=[] if worst else None
        )
        if margins is not None:
            self.details.margin_bar = float(margins)
            self.details.thresholds = {variant.name: Threshold(float(margins)) for variant in self._chosen}

    def play(self) -> None:
        """Play the variants, and search for the margins and the worst case if they are wanted."""
        for variant, name, played in self._play_each(self._chosen):
            drawn = other_draws(self._compiled.program, variant.name, played.columns, played.first_draws)
            self.details.other_draws[variant.name] = drawn
            self.details.courses[name][variant.name] = played.course
            self._played[name][variant.name] = played.episodes  # last, so that an interrupt leaves no half of a result
        if self.details.margin_bar is not None:
            self._search_margins(self.details.margin_bar)
        if self.details.worst is not None:
            self._confirm_worst(self._search_worst(), self.details.worst)

    def film(self) -> None:
        """Make the videos of the variants that are no points of a sweep. If that cannot be done, `details` says why."""
        self._under_way = "the videos"
        from envspec.evaluation.replay import CannotRender, clips  # the encoder is slow to import

        pairs = []
        for variant in self._chosen:
            if not variant.sweep:
                pairs += [(variant, name) for name, played in self._played.items() if variant.name in played]

        lacking: dict[str, dict[str, None]] = {}  # the variants, by the cause
        with progress_bar(len(pairs)) as advance:
            for variant, name in pairs:
                advance(f"videos of {variant.name}")
                player = self._players[name]
                played = self._played[name][variant.name]
                scores = sound_scores(self._compiled.program, self._measure, played)
                try:
                    self.details.clips += clips(self._compiled, variant, name, player, self._batches, played, scores)
                except CannotRender as error:
                    raise_if_stopped()
                    if not self.details.clips:  # OpenGL may be missing, and MuJoCo aborts at a second try to get it
                        self.details.no_video = f"the report lacks videos: {error}"
                        return
                    lacking.setdefault(str(error), {})[variant.name] = None
                except Exception as error:
                    self._record(error, name, VIDEOS_OF + variant.name)
        causes = [f"the report lacks videos of {listing(list(names), 6)}: {cause}" for cause, names in lacking.items()]
        self.details.no_video = "\n".join(causes) or None

    def mark_as_cut_short(self) -> None:
        """Have the report say that the evaluation was interrupted, and where."""
        self.details.cut_short = self._under_way

    def report(self) -> Report:
        """Return the report of all that could be played."""
        stats = {name: player.stats for name, player in self._players.items()}
        order = [variant.name for variant in self._chosen]

        # The episodes end in any order, which must not show.
        places = {name: place for place, name in enumerate(order)}
        played = {name: _in_order(own, places) for name, own in self._played.items()}
        failures = {name: _in_order(self._failures[name], places) for name in self._players if name in self._failures}
        policies = list(self._players)
        self.details.margins.sort(key=lambda margin: (policies.index(margin["policy"]), margin["path"]))
        return Report(self._pipeline, self._batches.seed, played, failures, order, stats, self.details)

    def _play_each(self, variants: list[Variant]) -> Iterator[tuple[Variant, str, Played]]:
        """Give each policy's episodes on each variant, as they are finished. A family shares its batches."""
        families: dict[Hashable, list[Variant]] = {}
        for variant in variants:
            families.setdefault(self._compiled.program.family(variant), []).append(variant)
        marks = marks_of_default(self._compiled.program, [variant.name for variant in variants])

        with progress_bar(len(self._players) * len(variants) * self._batches.trials) as advance:
            advance(variants[0].name)
            for family in families.values():
                with closing(self._scheduler_for(family)) as scheduler:
                    for name in self._players:
                        yield from self._play_family(scheduler, family, name, marks, advance)

    def _scheduler_for(self, family: list[Variant]) -> Scheduler:
        batches = self._batches
        compiled = self._compiled

        # A replay has a batch for one variant. A policy can be given blocks of that size, and a JAX env cannot.
        block = batches.lanes if self._is_replayable else None
        variants = 1 if self._is_replayable and compiled.engine.is_pure else len(family)
        # Rows are not alike where a network or JAX may round by the row, or where each has an env object of its own.
        places = 1 if compiled.program.kind.shared_lanes and not block else batches.lanes
        lanes = batches.shared_by(variants, places)

        @contextmanager
        def open_runner(plan: Plan) -> Iterator[Runner]:
            with compiled.runners(lanes) as runner_for:
                yield runner_for(compiled.program.variant(plan.name))

        return Scheduler(open_runner, lanes, batches.seed, places, block)

    def _play_family(
        self, scheduler: Scheduler, family: list[Variant], policy: str, marks: set[int], advance: Callable[[str], None]
    ) -> Iterator[tuple[Variant, str, Played]]:
        unfinished = dict.fromkeys(family)
        self._under_way = f"the variant {family[0].name}"
        requests = self._requests(family, policy, unfinished)
        player = self._players[policy]
        for request, played in scheduler.play(player, requests, marks, lambda request: advance(request.plan.name)):
            variant = request.tag
            if isinstance(played, Exception):
                self._record(played, policy, variant.name)
            elif variant.name == "default":
                yield variant, policy, played
            else:
                yield variant, policy, played._replace(course=Course(played.course.terminated, {}))
            del unfinished[variant]
            self._under_way = f"the variant {next(iter(unfinished), variant).name}"

    def _requests(self, family: list[Variant], policy: str, unfinished: dict[Variant, None]) -> Iterator[Request]:
        """Each plan is made only when there is room for its episodes."""
        lanes = np.arange(self._batches.trials)
        for variant in family:
            try:
                plan = self._compiled.program.family_plan(variant)
            except Exception as error:
                self._record(error, policy, variant.name)
                del unfinished[variant]
                continue
            yield Request(plan, lanes, self._batches.episodes, tag=variant)

    def _search_margins(self, bar: float) -> None:
        nominal = self._compiled.program.variant("nominal")
        at_nominal = {name: played["nominal"] for name, played in self._played.items() if "nominal" in played}
        if nominal not in self._chosen:
            at_nominal = {name: played.episodes for _, name, played in self._play_each([nominal])}

        self._under_way = "the search for margins"
        search = MarginSearch(self._compiled, self._batches, self._measure, bar)
        with closing(search), progress_bar(len(at_nominal) * len(search.paths)) as advance:
            advance("margins")
            for name, episodes in at_nominal.items():
                for found in search.margins(name, self._players[name], episodes):
                    if isinstance(found, FailedSearch):
                        self._record(found.error, name, MARGINS_OF + found.path, f"at {found.point}, ")
                    else:
                        self.details.margins.append(found)
                    advance("margins")

    def _search_worst(self) -> dict[str, Found]:
        self._under_way = "the search for the worst case"
        found = {}
        with closing(WorstSearch(self._compiled, self._batches, self._measure)) as search:
            for name, player in self._players.items():
                try:
                    found[name] = search.find(player)
                except Exception as error:
                    self._record(error, name, WORST_OF)
        return found

    def _confirm_worst(self, found: dict[str, Found], cases: list[WorstCase]) -> None:
        confirmation = Confirmation(self._compiled.program, self._players, found)
        for name in found:
            try:
                played = self._play_in(confirmation.pipeline, confirmation.variants[name], name)
            except Exception as error:
                self._record(error, name, WORST_OF)
                continue
            on_default = self._played[name].get("default")
            self.details.worst_keys = confirmation.keys
            cases.append(confirmation.case(name, played, on_default, self._measure, self._batches.seed))

    def _play_in(self, pipeline: Pipeline, variant: str, name: str) -> Episodes:
        """Play a variant of another spec with one policy, as this evaluation plays its own."""
        policy, stats = self._players[name]
        with warnings.catch_warnings(action="ignore", category=TooFewTrials):
            other = Evaluation(pipeline, policy, stats, [variant], self._batches, is_replayable=self._is_replayable)
        other.play()
        if other.error:
            raise other.error
        return other._played["policy"][variant]

    def _record(self, error: Exception, policy: str, variant: str, where: str = "") -> None:
        raise_if_stopped()  # the error may be what an env has made of the interrupt
        self._failures.setdefault(policy, {})[variant] = where + cause_of(error)
        self.error = self.error or error


def _in_order(by_name: dict[str, T], places: dict[str, int]) -> dict[str, T]:
    """The variants come in their places, and anything else after them, by name."""
    return {name: by_name[name] for name in sorted(by_name, key=lambda name: (places.get(name, len(places)), name))}


def describe_failures(report: Report) -> str:
    """Write a line for each variant that an evaluation could not play, with the cause."""
    lines = failure_lines(report.failures, len(report.results))
    if len(lines) > _MOST_LISTED:
        lines = [*lines[:_MOST_LISTED], f"and {len(lines) - _MOST_LISTED} more"]
    return "\n".join(lines)


def choose_variants(pipeline: Pipeline, names: Iterable[str] | None) -> list[Variant]:
    """Look up the variants and sweeps that an evaluation is to play, or all for None. Each variant comes once."""
    program = program_of(pipeline)
    everything = list(program.document.variants.values())
    if names is None:
        return everything
    if isinstance(names, str):
        names = [names]
    chosen: list[Variant] = []
    for name in names:
        points = [variant for variant in everything if variant.sweep == name]
        chosen += points or [program.variant(name)]
    if not chosen:
        raise EnvspecError("`variants` is empty; name at least one, or leave it out for all")
    return list(dict.fromkeys(chosen))
