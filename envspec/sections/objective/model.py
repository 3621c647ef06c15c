"""The keys of `env.reward` and `env.terminations`, and the rules for their expressions."""

from __future__ import annotations

from typing import TYPE_CHECKING

from envspec.sections.base.model import Section
from envspec.sections.signals.model import TERMINATED, check_names, known_names
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.variants import Variant

if TYPE_CHECKING:
    from envspec.sections.table import Spec

# These begin the name of a reward term's metric, and of a termination's.
REWARD_PREFIX = "reward/"
ENDED_PREFIX = "ended/"


def objective_metrics(spec: Spec) -> list[str]:
    """Name the metrics that come with a spec's objective: one for each reward term, then one for each termination."""
    return [REWARD_PREFIX + name for name in spec.env.reward] + [ENDED_PREFIX + name for name in spec.env.terminations]


class ObjectiveSection(Section[None]):
    """Declares the reward and the terminations under `env`."""

    key = "objective"
    binding = "envspec.sections.objective.binding:BoundObjective"

    def declare(self, spec: Spec, training: Variant, findings: Findings) -> None:
        known = known_names(spec)
        for name, text in spec.env.terminations.items():
            with findings.at("env", "terminations", name):
                check_names(text, known)

        known.add(TERMINATED)  # only now, as it is made of the terminations
        for name, term in spec.env.reward.items():
            with findings.at("env", "reward", name, "value"):
                check_names(term.value, known)

        for name in spec.metrics.keys() & objective_metrics(spec):
            mistake = Mistake(Code.CONFLICT, f"the task has a metric {name} already", "rename this one", on_key=True)
            findings.add(mistake, ("metrics", name))
