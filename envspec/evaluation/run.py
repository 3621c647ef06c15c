"""`envspec.evaluate`."""

from collections.abc import Iterable, Mapping

import numpy as np

from envspec.engines.common import Runner
from envspec.errors import EnvspecError
from envspec.evaluation.report import Report
from envspec.evaluation.results import Episodes
from envspec.evaluation.rollout import Player
from envspec.pipeline import Pipeline
from envspec.plan.plan import Plan, Rewards
from envspec.policy import AnyPolicy, as_policy
from envspec.progress import progress_bar
from envspec.spec.variants import Variant
from envspec.stages import episodes as stages
from envspec.stages.arrays import tree_map
from envspec.stages.statistics import Stats, starting_stats

_HOST_LANES, _JAX_LANES = 32, 128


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
    """Play exactly `episodes` episodes on each variant: all, or those named, where a sweep stands for its points.

    Episode `i` is the first of lane `i` in every variant, so differences are paired, short episodes are not favoured,
    and `num_envs`, the batch size, changes nothing. To compare policies, give `policy` and `stats` as dicts by name.
    """
    for name, value, least in (
        ("episodes", episodes, 1),
        ("seed", seed, 0),
        ("num_envs", 1 if num_envs is None else num_envs, 1),
    ):
        if not isinstance(value, int | np.integer) or not least <= value < 2**32:
            raise EnvspecError(f"{name} must be a whole number from {least} to 2^32; got {value!r}")
    program, chosen = pipeline._program, choose_variants(pipeline, variants)
    named = policy if isinstance(policy, Mapping) else {"policy": policy}
    players = {
        name: (
            as_policy(each),
            starting_stats(pipeline.layout, stats.get(name) if isinstance(stats, Mapping) else stats, Rewards(), True),
        )
        for name, each in named.items()
    }
    trials = -(-episodes // (program.spec.tasks.episodes if program.spec.tasks else 1))
    lanes = min(trials, num_envs or (_HOST_LANES if pipeline._on_host else _JAX_LANES))
    played: dict[str, dict[str, Episodes]] = {name: {} for name in players}
    with (
        pipeline._lockstep(lanes) as runner_for,
        progress_bar(len(players) * len(chosen) * -(-trials // lanes)) as advance,
    ):
        for variant in chosen:
            plan = program.family_plan(variant)
            for name, (acting, frozen) in players.items():
                batches = []
                for first in range(0, trials, lanes):
                    advance(variant.name)
                    batches.append(
                        _play_trials(
                            runner_for(variant), plan, Player(acting, frozen, lanes), seed, first + np.arange(lanes)
                        )
                    )
                played[name][variant.name] = tree_map(lambda *parts: np.concatenate(parts)[:episodes], *batches)
                raise_fatal_faults(plan, played[name][variant.name].faults)
    return Report(pipeline, seed, played)


def choose_variants(pipeline: Pipeline, names: Iterable[str] | None) -> list[Variant]:
    everything = list(pipeline._program.document.variants.values())
    if names is None:
        return everything
    chosen: list[Variant] = []
    for name in [names] if isinstance(names, str) else names:
        chosen += [variant for variant in everything if variant.sweep == name] or [pipeline._program.variant(name)]
    if not chosen:
        raise EnvspecError("`variants` is empty; name at least one, or leave it out for all")
    return list(dict.fromkeys(chosen))


def raise_fatal_faults(plan: Plan, faults: dict[str, np.ndarray]) -> None:
    for fault in stages.fatal_faults(plan):
        if faults[fault].any():
            raise stages.fault_error(fault, f"episode {np.flatnonzero(faults[fault])[0]} of {plan.name}")


def _play_trials(runner: Runner, plan: Plan, player: Player, seed: int, lanes: np.ndarray) -> Episodes:
    """One trial in each lane: its episodes, lane after lane."""
    rounds = []
    for number in range(plan.trial):
        runner.begin(plan, seed, lanes, number)
        faults = {name: np.zeros(len(lanes), int) for name in stages.fault_names(plan)}
        for running, ending in player.play(runner, plan):
            for name, count in faults.items():
                count += ending.faults[name] & running
        rounds.append(Episodes.of(plan, runner.episode, faults))
    return tree_map(lambda *parts: np.stack(parts, axis=1).reshape(-1, *parts[0].shape[1:]), *rounds)
