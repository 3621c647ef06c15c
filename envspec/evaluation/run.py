"""Plays a policy on each variant, and hands the episodes to a `Report`. This is `envspec.evaluate`."""

import warnings
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress

import numpy as np

from envspec.engines.base import Runner
from envspec.engines.rollout import observation_of, play, policy_keys
from envspec.errors import EnvspecError, describe_failure, listing, require_whole
from envspec.evaluation.report import Report
from envspec.evaluation.results import Episodes, episodes_of, too_few_trials
from envspec.evaluation.tables import failure_lines, trial_length
from envspec.limits import MAX_EPISODES, MAX_REPORT_EPISODES, require_count, require_within
from envspec.pipeline import Pipeline, compiled_spec, program_of
from envspec.plan.plan import Plan
from envspec.policy import AnyPolicy, Policy, as_policy
from envspec.progress import progress_bar
from envspec.spec.variants import Variant
from envspec.stages.arrays import tree_map
from envspec.stages.episodes import EpisodeState
from envspec.stages.faults import fault_names, raise_fatal
from envspec.stages.statistics import Stats, frozen_stats, on_host
from envspec.types import ArrayTree

_MOST_LISTED = 20


class TooFewTrials(UserWarning):
    """An evaluation's episodes make too few trials for its intervals to mean much."""


def evaluate(
    pipeline: Pipeline,
    policy: AnyPolicy | Mapping[str, AnyPolicy],
    episodes: int = 100,
    seed: int = 0,
    stats: Stats | Mapping[str, Stats | None] | None = None,
    variants: Iterable[str] | None = None,
    *,
    num_envs: int | None = None,
) -> Report:
    """Play exactly `episodes` episodes on each variant.

    Episode `i` is the first of lane `i` in every variant, so differences are paired and short episodes are not
    favoured. With trials, each lane plays one trial.

    Args:
        pipeline: The compiled spec.
        policy: A policy or, to compare several, a dict of them by name.
        episodes: How many episodes each policy plays on each variant.
        seed: Picks the starts, the draws and the noise.
        stats: Training's statistics or, for several policies, a dict of them by name.
        variants: The names of variants and sweeps. Default: all.
        num_envs: The batch size. It changes no result.

    Returns:
        The report.

    Raises:
        EnvspecError: At once, if an argument is wrong or above its limit.
        Exception: The first that the env or a policy raised, once the other variants have been played. A note on it
            names each variant that failed, and its attribute `report` holds the other results, or None.
    """
    report, error = play_variants(pipeline, policy, episodes, seed, stats, variants, num_envs)
    if error is None:
        return report
    error.add_note(describe_failures(report))
    if report.variants:
        error.add_note(f"The results on {listing(report.variants)} are in this error's `report`.")
    vars(error)["report"] = report if report.variants else None
    raise error


def play_variants(
    pipeline: Pipeline,
    policy: AnyPolicy | Mapping[str, AnyPolicy],
    episodes: int,
    seed: int,
    stats: Stats | Mapping[str, Stats | None] | None,
    variants: Iterable[str] | None,
    num_envs: int | None,
) -> tuple[Report, Exception | None]:
    """Do as `evaluate` does, but return an exception of the env or of a policy, and do not raise it.

    Args:
        pipeline: The compiled spec.
        policy: A policy, or a dict of them by name.
        episodes: How many episodes each policy plays on each variant.
        seed: Picks the starts, the draws and the noise.
        stats: Training's statistics, or a dict of them by name.
        variants: The names of variants and sweeps, or None for all.
        num_envs: The batch size, or None for the engine's default.

    Returns:
        The report of all that could be played, and the first exception or None.

    Raises:
        EnvspecError: At once, if an argument is wrong or above its limit.
    """
    require_whole("seed", seed, 0, bits=32)
    program, chosen = program_of(pipeline), choose_variants(pipeline, variants)
    named = policy if isinstance(policy, Mapping) else {"policy": policy}
    trials, lanes = _batches(pipeline, episodes, num_envs, len(named) * len(chosen))
    given = stats if isinstance(stats, Mapping) else dict.fromkeys(named, stats)
    players = {name: (as_policy(each), frozen_stats(pipeline.layout, given.get(name))) for name, each in named.items()}
    if warning := too_few_trials(trials, trial_length(program)):
        warnings.warn(warning, TooFewTrials, stacklevel=3)

    played: dict[str, dict[str, Episodes]] = {name: {} for name in players}
    failures: dict[str, dict[str, str]] = {}
    first_error = None
    with ExitStack() as envs, progress_bar(len(players) * len(chosen) * -(-trials // lanes)) as advance:
        runner_for = envs.enter_context(compiled_spec(pipeline).runners(lanes))
        for variant in chosen:
            plan = program.family_plan(variant)
            for name, (acting, frozen) in players.items():
                try:
                    batches = []
                    for first in range(0, trials, lanes):
                        advance(variant.name)
                        ids = first + np.arange(lanes)
                        batches.append(_play_trials(runner_for(variant), plan, acting, frozen, seed, ids, episodes))
                    played[name][variant.name] = tree_map(lambda *parts: np.concatenate(parts)[:episodes], *batches)
                except Exception as error:
                    cause = str(error) if isinstance(error, EnvspecError) else describe_failure(error)
                    failures.setdefault(name, {})[variant.name], first_error = cause, first_error or error
                    # An env that has raised may be in any state, and may not even close. The rest get new ones.
                    with suppress(Exception):
                        envs.close()
                    runner_for = envs.enter_context(compiled_spec(pipeline).runners(lanes))

    frozen_by_policy = {name: frozen for name, (_, frozen) in players.items()}
    return Report(pipeline, seed, played, failures, [variant.name for variant in chosen], frozen_by_policy), first_error


def _batches(pipeline: Pipeline, episodes: int, num_envs: int | None, runs: int) -> tuple[int, int]:
    """The number of trials, and of lanes in a batch, once all is known to be within the limits."""
    if not runs:
        raise EnvspecError("`policy` is an empty dict; give at least one policy")
    require_count("episodes", episodes, MAX_EPISODES)
    require_within("the number of episodes over all variants and policies", runs * int(episodes), MAX_REPORT_EPISODES)
    trials = -(-episodes // trial_length(program_of(pipeline)))
    engine = compiled_spec(pipeline).engine
    if num_envs is None:
        return trials, min(trials, engine.eval_lanes)
    require_count("num_envs", num_envs, engine.max_lanes)
    return trials, min(trials, num_envs)


def describe_failures(report: Report) -> str:
    """Say what an evaluation could not play.

    Args:
        report: The evaluation's report.

    Returns:
        A line for each variant that failed, with the cause.
    """
    lines = failure_lines(report.failures, len(report.results))
    return "\n".join(lines[:_MOST_LISTED]) + f"\nand {len(lines) - _MOST_LISTED} more" * (len(lines) > _MOST_LISTED)


def choose_variants(pipeline: Pipeline, names: Iterable[str] | None) -> list[Variant]:
    """Look up the variants that an evaluation is to play.

    Args:
        pipeline: The compiled spec.
        names: The names of variants and of sweeps, or None for all.

    Returns:
        The variants, each once.

    Raises:
        EnvspecError: If a name is unknown, or there is none.
    """
    everything = list(program_of(pipeline).document.variants.values())
    if names is None:
        return everything
    chosen: list[Variant] = []
    for name in [names] if isinstance(names, str) else names:
        chosen += [variant for variant in everything if variant.sweep == name] or [program_of(pipeline).variant(name)]
    if not chosen:
        raise EnvspecError("`variants` is empty; name at least one, or leave it out for all")
    return list(dict.fromkeys(chosen))


def _play_trials(
    runner: Runner, plan: Plan, policy: Policy, stats: Stats, seed: int, lanes: np.ndarray, wanted: int
) -> Episodes:
    """One trial in each lane: its episodes, lane after lane. Those from number `wanted` on only fill the batch."""
    stats, state, carry, rounds = on_host(stats), None, policy.initial_carry(len(lanes)), []

    def actor(episode: EpisodeState, carry: object) -> tuple[ArrayTree, object]:
        obs, mask = tree_map(runner.policy_xp.array, (observation_of(np, plan, stats, episode), episode.action_mask))
        return policy.act(obs, mask, policy_keys(episode), carry)

    # Where the last trial is the batch's first, it stops as soon as the wanted episodes are played.
    for number in range(min(plan.trial, wanted - lanes[0] * plan.trial)):
        state = runner.reset(plan, seed, lanes, number, previous=state)
        ids, faults = lanes * plan.trial + number, {name: np.zeros(len(lanes), int) for name in fault_names(plan)}
        for rollout, transition in play(runner, plan, actor, state, carry):
            for name, count in faults.items():
                count += transition.outcome.faults[name] & transition.running & (ids < wanted)
            state, carry = rollout.lanes, rollout.carry
        ended = state.episode
        raise_fatal(plan, faults, ended.action_mask, lambda row: (f"episode {ids[row]}", f"of {plan.name}"))  # noqa: B023
        rounds.append(episodes_of(plan, ended, faults))
    return tree_map(lambda *parts: np.stack(parts, axis=1).reshape(-1, *parts[0].shape[1:]), *rounds)
