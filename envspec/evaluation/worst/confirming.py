"""Turns what the search has found into variants of the spec, and their new episodes into worst cases."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from envspec.compiler.program import Program
from envspec.evaluation.evaluated import trial_length
from envspec.evaluation.intervals import estimate, estimate_mean, estimate_to_data
from envspec.evaluation.measure import Measure
from envspec.evaluation.results import Episodes, trials_of
from envspec.evaluation.standing import is_spoiled
from envspec.evaluation.worst.case import WorstCase, WorstValue
from envspec.evaluation.worst.finding import Found
from envspec.evaluation.worst.keys import Keys, free_names
from envspec.evaluation.worst.paths import DrawnPath
from envspec.frontend.merging import joined
from envspec.pipeline import Pipeline


class Confirmation:
    """The very spec that worst.yaml will have. The worst cases are played on it, so that it gives the same figures.

    Attributes:
        variants: The name of each policy's variant.
        keys: What the spec adds to the one that was searched.
    """

    def __init__(self, program: Program, policies: Iterable[str], found: dict[str, Found]) -> None:
        """`found` is by policy. One whose search has failed is absent there, and its variant's name stays unused."""
        self._program = program
        self._found = found
        self.variants = dict(zip(policies, free_names(program.spec.eval), strict=False))
        self.keys = _spec_keys({self.variants[policy]: own for policy, own in found.items()})

    @cached_property
    def pipeline(self) -> Pipeline:
        """The spec, loaded."""
        return Pipeline(self._program.document.extended_by(self.keys))

    def case(
        self, policy: str, played: Episodes, on_default: Episodes | None, measure: Measure, seed: int
    ) -> WorstCase:
        """Summarize the episodes that a policy has played on its variant."""
        found = self._found[policy]
        trials = trials_of(played, trial_length(self._program))
        values = measure.of(played).astype(float)
        change = None
        if on_default:
            change = estimate_to_data(estimate(values - measure.of(on_default), np.mean, seed, trials))
        return WorstCase(
            policy=policy,
            variant=self.variants[policy],
            mean=estimate_to_data(estimate_mean(values, seed, trials)),
            change=change,
            episodes=len(values),
            spoiled_episodes=int(is_spoiled(self._program, played).sum()),
            search_episodes=found.episodes,
            values=_by_path(found, measure),
            joint_effect=estimate_to_data(measure.as_score(found.joint_effect)) if found.joint_effect else None,
        )


def _by_path(found: Found, measure: Measure) -> list[WorstValue]:
    values = []
    for path in sorted(found.effects, key=lambda path: (path not in found.matter, found.effects[path].value)):
        value = path.value_at(found.shares[path]) if path in found.shares else None
        effect = estimate_to_data(measure.as_score(found.effects[path]))
        matters = path in found.matter
        values.append(WorstValue(path=path.name, value=value, trained=path.trained, matters=matters, effect=effect))
    return values


def _spec_keys(found: dict[str, Found]) -> Keys:
    """Write what a spec must add to have each of these variants."""
    terms = []
    variants = {}
    for name, own in found.items():
        variants[name] = joined(path.variant_keys(own.shares.get(path)) for path in own.effects)
        for path, shares in own.shares.items():
            if isinstance(path, DrawnPath) and isinstance(path.value_at(shares), dict):
                terms.append(path.keys_by_element())
    return joined([*terms, {"eval": variants}])
