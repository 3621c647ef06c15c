"""The keys of `env.reward`, `env.terminations` and `env.truncations`, and the rules for their expressions."""

from __future__ import annotations

from typing import TYPE_CHECKING

from envspec.sections.base.model import Section
from envspec.sections.signals.model import TERMINATED, check_names, known_names
from envspec.sections.terrain.model import LEFT_TILE, has_terrain
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.distributions import Distribution
from envspec.spec.nodes import Address
from envspec.spec.settings import SettingType
from envspec.spec.variants import Setting, Variant

if TYPE_CHECKING:
    from envspec.sections.table import Spec

# These begin the name of a reward term's metric, and that of a termination or a truncation.
REWARD_PREFIX = "reward/"
ENDED_PREFIX = "ended/"

WEIGHT = SettingType("weight", per="step", is_size=True)


def weight_address(term: str) -> Address:
    """Name the weight of a reward term, as a curriculum's path does."""
    return WEIGHT.at(("env", "reward", term))


def with_weights(spec: Spec, training: Variant) -> Variant:
    """Make a child of training that has the reward's weights among its settings. Only a curriculum may see those."""
    child = training.child()
    for name, term in spec.env.reward.items():
        address = weight_address(name)
        child.settings[address] = Setting(Distribution.constant(term.weight), address, type=WEIGHT)
    return child


def truncation_names(spec: Spec) -> list[str]:
    """Name all that ends an episode as the time limit does.

    A name that is not from `env.truncations` is an earlier section's, whose stage gives the channel `ended/NAME`.
    """
    return [*spec.env.truncations, *[LEFT_TILE] * has_terrain(spec)]


def objective_metrics(spec: Spec) -> list[str]:
    """Name the metrics that come with a spec's objective: its reward terms, its terminations and its truncations."""
    endings = [*spec.env.terminations, *truncation_names(spec)]
    return [REWARD_PREFIX + name for name in spec.env.reward] + [ENDED_PREFIX + name for name in endings]


class ObjectiveSection(Section[None]):
    """Declares the reward, the terminations and the truncations under `env`."""

    key = "objective"
    binding = "envspec.sections.objective.binding:BoundObjective"

    def declare(self, spec: Spec, training: Variant, findings: Findings) -> None:
        known = known_names(spec)
        places = {}
        for key in ("terminations", "truncations"):
            for name, text in getattr(spec.env, key).items():
                places[name] = key
                with findings.at("env", key, name):
                    check_names(text, known)

        known.add(TERMINATED)  # only now, as it is made of the terminations
        for name, term in spec.env.reward.items():
            with findings.at("env", "reward", name, "value"):
                check_names(term.value, known)

        metrics = objective_metrics(spec)
        for name, key in places.items():
            if metrics.count(ENDED_PREFIX + name) > 1:
                message = f"two ways to end an episode are called {name}, and reports tell them apart by name"
                findings.add(Mistake(Code.CONFLICT, message, "rename this one", on_key=True), ("env", key, name))
        for name in spec.metrics.keys() & metrics:
            mistake = Mistake(Code.CONFLICT, f"the task has a metric {name} already", "rename this one", on_key=True)
            findings.add(mistake, ("metrics", name))
