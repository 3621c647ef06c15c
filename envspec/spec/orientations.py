"""The key `orientation`, which commands and start terms share."""

import math
from typing import Annotated

from pydantic import PlainValidator

from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.distributions import Distribution
from envspec.spec.fields import number, shown
from envspec.spec.settings import SettingType
from envspec.spec.variants import Setting

ORIENTATION = SettingType("orientation", least=0, most=math.pi, is_size=True)
FULL_TURN = 6.3  # 2 pi, as it is often rounded


def _largest_angle(value: object) -> Distribution:
    hint = "write an angle in radians; from 3.15 on, all rotations are drawn"
    if isinstance(value, dict | list):
        message = f"this is the largest angle of a random rotation, which is one number and not {shown(value)}"
        raise Mistake(Code.WRONG_TYPE, message, hint)
    angle = number(value)
    if angle < 0:
        raise Mistake(Code.BAD_VALUE, f"no rotation has an angle of at most {angle:g}", hint)
    return Distribution.constant(angle)


LargestAngle = Annotated[Distribution, PlainValidator(_largest_angle, json_schema_input_type=float)]


def warn_of_degrees(setting: Setting, findings: Findings) -> None:
    """MJCF files give angles in degrees by default, so users copy them into a spec, where they are radians."""
    largest = max(map(abs, setting.distribution.typical_range))
    if largest > FULL_TURN:
        message = f"{largest:g} is read as radians, which is more than a full turn"
        hint = f"if it is in degrees, write {math.radians(largest):.3g}"
        findings.add(Mistake(Code.AMBIGUOUS, message, hint), setting.origin)
