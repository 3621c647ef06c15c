"""`envspec.evaluate`."""

from collections.abc import Iterable, Mapping

import numpy as np

from envspec.engines.common import Runner
from envspec.errors import EnvspecError, require_whole
from envspec.evaluation.report import Report
from envspec.evaluation.results import Episodes, episodes_of
from envspec.evaluation.rollout import Player
from envspec.pipeline import Pipeline
from envspec.plan.plan import Plan
from envspec.policy import AnyPolicy, as_policy
from envspec.progress import progress_bar
from envspec.spec.variants import Variant
from envspec.stages.arrays import tree_map
from envspec.stages.faults import fault_names, raise_fatal
from envspec.stages.statistics import Stats, frozen_stats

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
    require_whole("episodes", episodes, 1)
    require_whole("seed", seed, 0, bits=32)
    require_whole("num_envs", 1 if num_envs is None else num_envs, 1)
    program, chosen = pipeline._program, choose_variants(pipeline, variants)
    named = policy if isinstance(policy, Mapping) else {"policy": policy}
    given = stats if isinstance(stats, Mapping) else dict.fromkeys(named, stats)
    players = {name: (as_policy(each), frozen_stats(pipeline.layout, given.get(name))) for name, each in named.items()}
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
                    player, ids = Player(acting, frozen, lanes), first + np.arange(lanes)
                    batches.append(_play_trials(runner_for(variant), plan, player, seed, ids, episodes))
                played[name][variant.name] = tree_map(lambda *parts: np.concatenate(parts)[:episodes], *batches)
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


def _play_trials(runner: Runner, plan: Plan, player: Player, seed: int, lanes: np.ndarray, wanted: int) -> Episodes:
    """One trial in each lane: its episodes, lane after lane. Those from number `wanted` on only fill the batch."""
    rounds = []
    for number in range(plan.trial):
        runner.begin(plan, seed, lanes, number)
        ids, faults = lanes * plan.trial + number, {name: np.zeros(len(lanes), int) for name in fault_names(plan)}
        for running, ending in player.play(runner, plan):
            for name, count in faults.items():
                count += ending.faults[name] & running & (ids < wanted)
        raise_fatal(plan, faults, runner.episode.mask, lambda row: (f"episode {ids[row]}", f"of {plan.name}"))  # noqa: B023
        rounds.append(episodes_of(plan, runner.episode, faults))
    return tree_map(lambda *parts: np.stack(parts, axis=1).reshape(-1, *parts[0].shape[1:]), *rounds)
