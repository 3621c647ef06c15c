"""Plays a policy on each variant, and hands the episodes to a `Report`. This is `envspec.evaluate`."""

import itertools
import math
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, suppress
from functools import partial
from numbers import Real

from envspec.errors import EnvspecError, cause_of, listing, require_whole
from envspec.evaluation.draws import other_draws
from envspec.evaluation.evaluated import MARGINS_OF, VIDEOS_OF, Details, Threshold, trial_length
from envspec.evaluation.margins import MarginSearch
from envspec.evaluation.playing import Batches, GivenPolicy, Played, play_variant, player_of
from envspec.evaluation.report import Report
from envspec.evaluation.results import Episodes, too_few_trials
from envspec.evaluation.tables import failure_lines
from envspec.evaluation.time_limits import marks_of_default
from envspec.limits import MAX_REPORT_EPISODES, require_within
from envspec.pipeline import Pipeline, compiled_spec, program_of
from envspec.progress import progress_bar
from envspec.spec.variants import Variant
from envspec.stats.statistics import Stats
from envspec.stopping import raise_if_stopped

_MOST_LISTED = 20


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
        num_envs: The batch size. It changes no result but for rounding.
        margins: A mean return. Each path is then moved from `nominal` until the policy falls below it, and the
            report's `margins` say where.

    Raises:
        EnvspecError: At once, if an argument is wrong or above its limit.
        Exception: The first that the env or a policy raised, once the other variants have been played. A note on it
            names each variant that failed, and its attribute `report` holds the other results, or None.
        KeyboardInterrupt: At Ctrl-C. Its `report` holds what was finished, marked as cut short, or is None.
    """
    require_whole("seed", seed, 0, bits=32)
    evaluation = Evaluation(pipeline, policy, stats, variants, Batches.of(pipeline, seed, episodes, num_envs), margins)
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
    ) -> None:
        """Check the arguments, which are those of `evaluate`. Nothing is played yet."""
        is_number = isinstance(margins, Real) and not isinstance(margins, bool) and math.isfinite(margins)
        if margins is not None and not is_number:
            raise EnvspecError(f"margins is the mean return below which a policy counts as broken; got {margins!r}")
        named = policy if isinstance(policy, Mapping) else {"policy": policy}
        if not named:
            raise EnvspecError("`policy` is an empty dict; give at least one policy")

        self._pipeline = pipeline
        self._compiled = compiled_spec(pipeline)
        self._batches = batches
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
        self.details = Details(courses={name: {} for name in named})
        if margins is not None:
            self.details.least_return = float(margins)
            self.details.thresholds = {variant.name: Threshold(float(margins)) for variant in self._chosen}

    def play(self) -> None:
        """Play the variants, and search for the margins if they are wanted."""
        for variant, name, played in self._play_each(self._chosen):
            drawn = other_draws(self._compiled.program, variant.name, played.columns, played.first_draws)
            self.details.other_draws[variant.name] = drawn
            self.details.courses[name][variant.name] = played.course
            self._played[name][variant.name] = played.episodes  # last, so that an interrupt leaves no half of a result
        if self.details.least_return is not None:
            self._search_margins(self.details.least_return)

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
                try:
                    self.details.clips += clips(self._compiled, variant, name, player, self._batches, played)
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
        return Report(self._pipeline, self._batches.seed, self._played, self._failures, order, stats, self.details)

    def _play_each(self, variants: list[Variant]) -> Iterator[tuple[Variant, str, Played]]:
        batches = self._batches
        names = [variant.name for variant in variants]
        count = len(self._players) * len(variants) * batches.per_variant
        with ExitStack() as envs, progress_bar(count) as advance:
            runner_for = envs.enter_context(self._compiled.runners(batches.lanes))
            for variant in variants:
                self._under_way = f"the variant {variant.name}"
                marks = marks_of_default(self._compiled.program, names) if variant.name == "default" else set()
                for name, player in self._players.items():
                    try:
                        plan = self._compiled.program.family_plan(variant)
                        tick = partial(advance, variant.name)
                        yield variant, name, play_variant(runner_for(variant), plan, player, batches, marks, tick)
                    except Exception as error:
                        self._record(error, name, variant.name)
                        # An env that has raised may be in any state, and may not even close. The rest get new ones.
                        with suppress(Exception):
                            envs.close()
                        runner_for = envs.enter_context(self._compiled.runners(batches.lanes))

    def _search_margins(self, least: float) -> None:
        nominal = self._compiled.program.variant("nominal")
        at_nominal = {name: played["nominal"] for name, played in self._played.items() if "nominal" in played}
        if nominal not in self._chosen:
            at_nominal = {name: played.episodes for _, name, played in self._play_each([nominal])}

        self._under_way = "the search for margins"
        search = MarginSearch(self._compiled, self._batches, least)
        with closing(search), progress_bar(len(at_nominal) * len(search.paths)) as advance:
            for (name, episodes), path in itertools.product(at_nominal.items(), search.paths):
                advance(f"margins of {path.path}")
                try:
                    self.details.margins.append(search.margin(path, name, self._players[name], episodes))
                except Exception as error:
                    self._record(error, name, MARGINS_OF + path.path, f"at {search.last_tried}, ")
                    with suppress(Exception):
                        search.close()

    def _record(self, error: Exception, policy: str, variant: str, where: str = "") -> None:
        raise_if_stopped()  # the error may be what an env has made of the interrupt
        self._failures.setdefault(policy, {})[variant] = where + cause_of(error)
        self.error = self.error or error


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
