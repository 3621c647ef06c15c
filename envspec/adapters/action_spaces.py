"""Refuses a trainer that would undo `actions.scale` or `actions.offset`.

Without `actions.range`, the policy's action space is whatever those two map onto the env's bounds. A trainer that
stretches its output from [-1, 1] over that space therefore reaches the same controls with any scale and any offset.
"""

import numpy as np
from gymnasium import spaces

from envspec.plan.plan import Plan


def stretch_problem(plan: Plan, trainer: str) -> str | None:
    """Say what a trainer that stretches its output would undo, with the fix; or None if it would undo nothing."""
    actions = plan.layout.actions
    space = plan.wiring.action_space
    if actions.range or not isinstance(space, spaces.Box):
        return None
    is_bounded = space.bounded_below & space.bounded_above
    low = space.low[is_bounded]
    high = space.high[is_bounded]
    undone = []
    if actions.scale and not np.allclose(high - low, 2, atol=1e-4):
        undone.append("actions.scale")
    if actions.offset and not np.allclose(high + low, 0, atol=1e-4):
        undone.append("actions.offset")
    if not undone:
        return None
    return (
        f"{trainer} stretches its output over the whole action space, which would undo {' and '.join(undone)}; "
        "give the policy a space of its own, as with `actions.range: [-1, 1]`"
    )
