"""The keys of `env.reward` and `env.terminations`, and the rules for their expressions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from pydantic import BeforeValidator

from envspec.sections.interface import Section
from envspec.sections.signals.model import TERMINATED, check_names, known_names
from envspec.sections.signals.syntax import Expression, read_expression
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.fields import Flag, Model, Number, doc
from envspec.spec.variants import Variant

if TYPE_CHECKING:
    from envspec.spec.models import Spec

REWARD_PREFIX, ENDED_PREFIX = "reward/", "ended/"
"""Begin the names of the metrics of a reward term and of a termination."""


class RewardTerm(Model):
    """One part of the reward: weight * value. An expression in its place is the value."""

    value: Expression = doc("An expression that gives one number.", ...)
    weight: Number = doc("Multiplies the value.", 1.0)
    rare: Flag = doc("It changes only in rare states, so `envspec check` accepts that it stays constant.", False)


def _reward_term(value: object) -> object:
    return value if isinstance(value, dict) else {"value": read_expression(value)}


Reward = Annotated[RewardTerm, BeforeValidator(_reward_term, json_schema_input_type=RewardTerm | str | float)]


def task_metrics(spec: Spec) -> list[str]:
    """Name the metrics that come with a spec's own task.

    Args:
        spec: The validated spec.

    Returns:
        One name for each reward term, and then one for each termination.
    """
    return [REWARD_PREFIX + name for name in spec.env.reward] + [ENDED_PREFIX + name for name in spec.env.terminations]


class TaskSection(Section[None]):
    """Declares the reward and the terminations under `env`."""

    key = "task"
    binding = "envspec.sections.task.binding:BoundTask"

    def declare(self, spec: Spec, training: Variant, findings: Findings) -> None:
        known = known_names(spec)
        for name, text in spec.env.terminations.items():
            with findings.at("env", "terminations", name):
                check_names(text, known)
        known.add(TERMINATED)
        for name, term in spec.env.reward.items():
            with findings.at("env", "reward", name, "value"):
                check_names(term.value, known)
        for name in spec.metrics.keys() & task_metrics(spec):
            mistake = Mistake(Code.CONFLICT, f"the task has a metric {name} already", "rename this one", on_key=True)
            findings.add(mistake, ("metrics", name))
