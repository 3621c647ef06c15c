"""Finds the part of a term's noise, bias, delay and dropout that is no disturbance.

A robot's sensors bring their own errors and lags, so its control loop leaves those settings out, and so does `nominal`.
But nothing in the real world hides a term for good, or delays a value that the loop holds itself. What training does
there in every episode is part of the policy's input, and stays everywhere.
"""

from collections.abc import Mapping
from dataclasses import replace

from envspec.layout.layout import KEPT_BY_THE_LOOP, TermLayout
from envspec.spec.nodes import Address
from envspec.spec.variants import Variant


def with_fixed_settings(
    terms: list[TermLayout], inputs: Mapping[str, set[str]], training: Variant, group: Address
) -> list[TermLayout]:
    """Give one group's terms their `fixed`. `inputs` has what each term's raw values come from, by the term's name."""

    def least(name: str, key: str) -> float:
        """The value nearest to zero that training draws."""
        low, high = training.range((*group, name, key)) or (0, 0)
        return float(min(max(0, low), high))

    sensors = {name: {each for each in own if not _is_software(each)} for name, own in inputs.items()}
    least_delays: dict[str, float] = {}  # of each sensor, over the terms that read it
    for name, own in sensors.items():
        delay = least(name, "delay")
        for sensor in own:
            least_delays[sensor] = min(delay, least_delays.get(sensor, delay))

    result = []
    for term in terms:
        fixed = {"dropout": float(least(term.name, "dropout") == 1)}
        is_the_loops_own = term.frame_of or not sensors[term.name] or inputs[term.name] & set(KEPT_BY_THE_LOOP)
        if is_the_loops_own:
            fixed |= {key: least(term.name, key) for key in ("noise", "bias", "delay")}
        else:
            # A sensor is late for all the terms that read it, so it cannot be later for one than for another.
            fixed["delay"] = least(term.name, "delay") - min(least_delays[sensor] for sensor in sensors[term.name])

        kept = tuple((key, value) for key, value in sorted(fixed.items()) if value)
        sensor_delay = int(least(term.name, "delay") - fixed["delay"])
        result.append(replace(term, fixed=kept, sensor_delay=sensor_delay))
    return result


def _is_software(source: str) -> bool:
    return source in KEPT_BY_THE_LOOP or source.startswith("command.")
