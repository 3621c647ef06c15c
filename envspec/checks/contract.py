"""The checks that hold for every kind of env. `effects.py` has the largest of them."""

from collections.abc import Iterator

import numpy as np

from envspec.checks.probe import LANES, STEPS, Case, ObservedStep, Probe, at_its_ends, differ
from envspec.checks.verdicts import Failure
from envspec.episodes.faults import MORE_ROOM, raise_fatal
from envspec.errors import listing
from envspec.kinds.table import MODEL_KIND
from envspec.spec.variants import Variant

_MOST_VARIANTS = 50
_STEPS_AT_ENDS = 25


def layout(probe: Probe) -> str:
    """Run each env that the spec makes. Loading has compared what they declare, and this shows what they give."""
    program = probe.program
    variants = program.training_and_variants
    first_of_each_env = {program.env_key(variant): variant for variant in reversed(variants)}
    for variant in first_of_each_env.values():
        list(probe.play(Case(variant)))
    return f"training and {len(variants) - 1} variants have the fingerprint {program.layout.fingerprint}"


def seed(probe: Probe) -> str:
    """Require that new envs give the same rollout for the same seed."""
    case = Case(probe.program.training)
    step = _first_difference(list(probe.play_on_new_envs(case)), probe.play_on_new_envs(case))
    if step:
        hint = "call super().reset(seed=seed), and draw only from self.np_random"
        if probe.program.spec.env.kind == MODEL_KIND:  # it has no env class, so only a function can differ
            hint = "a function source must depend on no earlier call and no random number; use `previous` and `noise`"
        raise Failure(f"the env ignores its seed: two rollouts from one seed differ at step {step}", hint)
    return "the same seed gives the same rollout"


def reset(probe: Probe) -> str:
    """Require that an env which has been used starts an episode as a new one does, at least in evaluation."""

    def carries_state(variant: Variant) -> int | None:
        new = list(probe.play_on_new_envs(Case(variant)))
        for steps in (STEPS, 1):  # after an episode that has ended, and after one that was cut short
            list(probe.play(Case(variant), 1, steps))
            step = _first_difference(new, probe.play(Case(variant)))
            if step:
                return step
        return None

    program = probe.program
    step = carries_state(program.training)
    if not step:
        return "an env that has been used starts as a new one does"
    in_evaluation = carries_state(program.bare_training)
    probe.needs_new_envs = True  # so that the later checks still compare like with like
    if not in_evaluation:
        return "only the train_only wrappers carry state over from one episode to the next"
    message = f"reset carries state over: an env that has been used differs from a new one at step {step}"
    hint = (
        "let reset clear all state; or, for a wrapper that is meant to go on (as after a lost life), set `train_only`"
    )
    raise Failure(message, hint)


def _first_difference(first: list[ObservedStep], second: Iterator[ObservedStep]) -> int | None:
    for step, (one, other) in enumerate(zip(first, second, strict=False), 1):
        if differ(one.env, other.env) or any(differ(one.frames[name], other.frames[name]) for name in one.frames):
            return step
    return None


def not_neutral(variant: Variant, step: int, noun: str, hint: str) -> Failure:
    """Describe the failure of a kind's check `neutral`, which compares with the bare "env" or "model"."""
    where = "" if variant.training else f" of {variant.name}"
    return Failure(f"with neutral draws, step {step}{where} differs from that of the bare {noun}", hint)


def train_only(probe: Probe) -> str:
    """Require that the `train_only` wrappers leave the observations as they are."""
    program = probe.program
    names = listing(wrapper.name or wrapper.factory for wrapper in program.spec.wrappers if wrapper.train_only)
    pairs = zip(probe.recorded(Case(program.training)), probe.play(Case(program.bare_training)), strict=False)
    for step, (first, second) in enumerate(pairs, 1):
        # A wrapper may end episodes early; from then on the lanes cannot be compared.
        if len(first.env) != len(second.env):
            break
        changed = [
            name for name in first.frames if differ(first.frames[name], second.frames[name], beyond_rounding=True)
        ]
        if changed:
            message = f"the observations of {listing(changed)} differ at step {step} without {names}"
            raise Failure(message, "evaluation would see other inputs: remove `train_only`, or change only the reward")
    return f"the observations are the same without {names}"


def finite(probe: Probe) -> str:
    """Require that no NaN or infinity comes, with a variant's own draws or at the ends of its ranges."""
    everything = probe.program.training_and_variants
    evenly = np.linspace(0, len(everything) - 1, _MOST_VARIANTS).round().astype(int)
    chosen = [everything[index] for index in np.unique(evenly)]
    for variant in chosen:
        _require_finite(probe, Case(variant), "its draws")
        for where, case in at_its_ends(variant).items():
            _require_finite(probe, case, where)
    some = "all"
    if len(chosen) < len(everything):
        some = f"{len(chosen) - 1} of the {len(everything) - 1}"
    return f"outputs are finite at the ends of the ranges, in training and {some} variants"


def _require_finite(probe: Probe, case: Case, where: str) -> None:
    plan = probe.plan(case)
    steps = STEPS if case.variant.training else _STEPS_AT_ENDS
    for step, observed in enumerate(probe.play(case, steps=steps), 1):
        when = f"at step {step} of {case.variant.name}"
        count = observed.faults["nan"].sum()
        if count:
            hint = (
                "narrow the ranges, or find what diverges: the env, or an expression with a division or a root; "
                "a function source, and `joint.low` or `joint.high` of a joint without limits, can give one too"
            )
            raise Failure(f"a NaN or an infinity ended {count} of {LANES} lanes {when}, with {where}", hint)
        if np.any(observed.faults.get("overflow", False)):
            raise Failure(f"Warp had no room for all contacts or constraints {when}, with {where}", MORE_ROOM)
        raise_fatal(plan, observed.faults, observed.action_mask, lambda row: (f"lane {row}", when))  # noqa: B023
