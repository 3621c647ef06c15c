"""Turns what the search has found into variants of the spec, and their new episodes into worst cases."""

import numpy as np

from envspec.compiler.program import Program
from envspec.evaluation.evaluated import trial_length
from envspec.evaluation.intervals import estimate, estimate_mean, estimate_to_data
from envspec.evaluation.measure import Measure
from envspec.evaluation.results import Episodes, trials_of
from envspec.evaluation.standing import is_spoiled
from envspec.evaluation.worst.case import WorstCase, WorstValue
from envspec.evaluation.worst.finding import Found
from envspec.evaluation.worst.keys import Keys
from envspec.evaluation.worst.paths import DrawnPath
from envspec.frontend.merging import joined


def spec_keys(found: dict[str, Found]) -> Keys:
    """Write what a spec must add to have each of these variants."""
    terms = []
    variants = {}
    for name, own in found.items():
        variants[name] = joined(path.variant_keys(own.shares.get(path)) for path in own.effects)
        for path, shares in own.shares.items():
            if isinstance(path, DrawnPath) and isinstance(path.value_at(shares), dict):
                terms.append(path.keys_by_element())
    return joined([*terms, {"eval": variants}])


def worst_case(
    program: Program,
    measure: Measure,
    seed: int,
    names: tuple[str, str],
    found: Found,
    played: Episodes,
    on_default: Episodes | None,
) -> WorstCase:
    """Summarize the episodes that confirm a finding. `names` are those of the policy and of the variant."""
    trials = trials_of(played, trial_length(program))
    values = measure.of(played).astype(float)
    change = None
    if on_default:
        change = estimate_to_data(estimate(values - measure.of(on_default), np.mean, seed, trials))

    by_path = []
    for path in sorted(found.effects, key=lambda path: (path not in found.matter, found.effects[path].value)):
        value = path.value_at(found.shares[path]) if path in found.shares else None
        effect = estimate_to_data(measure.as_score(found.effects[path]))
        matters = path in found.matter
        by_path.append(WorstValue(path=path.name, value=value, trained=path.trained, matters=matters, effect=effect))
    return WorstCase(
        policy=names[0],
        variant=names[1],
        mean=estimate_to_data(estimate_mean(values, seed, trials)),
        change=change,
        episodes=len(values),
        spoiled_episodes=int(is_spoiled(program, played).sum()),
        search_episodes=found.episodes,
        values=by_path,
        joint_effect=estimate_to_data(measure.as_score(found.joint_effect)) if found.joint_effect else None,
    )
