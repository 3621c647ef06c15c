"""Says which arrays a bare model must work out again after a step. `sources.data_arrays` says why."""

from envspec.plan.plan import Plan
from envspec.sources.data_arrays import CURRENT


def arrays_to_refresh(plan: Plan) -> frozenset[str]:
    """Find the arrays of MuJoCo's data that a plan reads, and that a step leaves late."""
    arrays = {channel.origin for channel in plan.wiring.channels.values()}
    if "velocity" in plan.pushed_bodies:
        arrays.add("xaxis")  # a kick is shared out along the joints' axes
    return CURRENT & arrays
