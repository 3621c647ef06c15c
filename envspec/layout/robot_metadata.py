"""What a robot's driver must set, so that a policy meets what it was trained on. Graphs and runtimes both give it."""

from typing import Any

from envspec.layout.layout import Layout
from envspec.layout.stored import layout_to_data


def robot_metadata(layout: Layout) -> dict[str, Any]:
    """Collect the control period in seconds, the actuators and the joints, as JSON data. It has what the env tells."""
    metadata: dict[str, Any] = {}
    if layout.period_us:
        metadata["control_period"] = layout.period_us / 1e6
    if layout.robot:
        stored = layout_to_data(layout)["robot"]
        metadata["actuators"] = stored["actuators"]
        metadata["joints"] = stored["joints"]
    return metadata
