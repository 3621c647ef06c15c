"""The checks of a spec's own objective: each reward term says something, and each episode can begin."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from envspec.checks.probe import LANES, STEPS, Case, Check, Probe
from envspec.checks.verdicts import Failure
from envspec.sections.objective.model import ENDED_PREFIX, REWARD_PREFIX
from envspec.sections.table import Spec

# A batch of lanes, and how many steps to play. A later one is played only while a term has stayed constant.
_ROUNDS = ((0, STEPS), (1, 3 * STEPS), (2, 3 * STEPS))
_BATCHES_OF_STARTS = 4


def checks_of(spec: Spec) -> Iterator[tuple[str, str, Check]]:
    """Yield the name, the subject and the function of each check. There are none if the env has its own objective."""
    for name in spec.env.terminations:
        yield "termination", name, partial(ending, name=name)
    for name in spec.env.truncations:
        yield "truncation", name, partial(ending, name=name)
    for name in spec.env.reward:
        yield "reward", name, partial(reward_term, name=name)


def reward_term(probe: Probe, name: str) -> str:
    """Require that a reward term is finite, and that it changes."""
    term = probe.program.spec.env.reward[name]
    low = np.inf
    high = -np.inf
    for batch, steps in _ROUNDS:
        for step, observed in enumerate(probe.recorded(Case(probe.program.training), batch, steps), 1):
            values = observed.objective_terms[REWARD_PREFIX + name]
            values = values[np.isfinite(observed.env).all(axis=1)]  # physics that diverges is another check's finding
            is_finite = np.isfinite(values)
            if not is_finite.all():
                hint = "look for a division by zero, or a root or a logarithm of too small a number"
                raise Failure(f"it is not finite: {values[is_finite.argmin()]:g} at step {step}", hint)
            low = values.min(initial=low)
            high = values.max(initial=high)
        if low < high:  # adding zero keeps a minus sign off a zero
            return f"pays from {low + 0:.3g} to {high + 0:.3g} in a step"
    message = f"it is constant: it pays {low + 0:g} in every step of {LANES * len(_ROUNDS)} episodes of random actions"
    if term.rare:
        raise Failure(f"{message}, and the spec says `rare`", "", acknowledged=True)
    hint = (
        "is its weight 0, or does it read the wrong signal? Write a bonus for staying alive as `not terminated`; "
        "if it changes only in rare states, add `rare: true`"
    )
    raise Failure(message, hint)


def ending(probe: Probe, name: str) -> str:
    """Require that a termination or a truncation does not fire in the first step, if the policy does nothing."""
    case = Case(probe.program.training, is_passive=True)
    first_steps = [probe.recorded(case, batch, 1)[0] for batch in range(_BATCHES_OF_STARTS)]
    fired = np.concatenate([step.objective_terms[ENDED_PREFIX + name] for step in first_steps])
    if fired.any():
        hint = "check its sign and its threshold, and that `env.keyframe` and `start` give a pose that can go on"
        raise Failure(f"it fires at the start of {fired.sum()} of {len(fired)} episodes", hint)
    return f"fires at none of {len(fired)} starts"
