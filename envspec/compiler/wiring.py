"""Everything between one env and the policy."""

import math
from typing import Any

from gymnasium import spaces

from envspec.compiler import actions, observations
from envspec.compiler.readings import Reader
from envspec.kinds.base import Source
from envspec.plan.layout import ActionLayout, Layout
from envspec.plan.plan import BoundMetric, Wiring
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.models import Metric, Spec


def bind_wiring(spec: Spec, source: Source, param_widths: dict[str, int], findings: Findings) -> Wiring:
    """Raises `SpecError` with all that has been found so far, if there is anything."""
    reader, mask, metrics = Reader(source), None, {}
    action_layout = ActionLayout("box", ("action",), ())  # stands in for faulty actions while the rest is checked
    with findings.at("actions"):
        action_layout = actions.bind_actions(spec.actions, source)
        if caution := actions.why_zero_is_left_out(action_layout, source.action_space):
            findings.add(caution, ("actions",))
        if spec.actions.mask:
            with findings.at("actions", "mask", "from"):
                mask = actions.bind_mask(spec.actions.mask, action_layout, reader)
    for name, metric in spec.metrics.items():
        with findings.at("metrics", name, "from"):
            metrics[name] = _bind_metric(metric, reader)
    widths = {f"param.{name}": width for name, width in param_widths.items()}
    groups = observations.bind_groups(spec, reader, action_layout, widths, findings)
    structure: Any = {name: name for name in spec.observations}
    if not spec.observations:
        with findings.at("env"):
            groups, structure = observations.pass_through(reader)
    findings.raise_errors()

    if isinstance(structure, dict) and len(structure) == 1:
        (structure,) = structure.values()
    period = round(source.period * spec.episode.action_repeat * 1e6) if source.period else None
    groups.sort(key=lambda group: group.layout.name)
    return Wiring(
        layout=Layout(tuple(group.layout for group in groups), structure, action_layout, period),
        channels=reader.channels,
        feeds={(group.layout.name, term): feeds for group in groups for term, feeds in group.feeds.items()},
        limits={group.layout.name: group.limits for group in groups if group.limits},
        mask=mask,
        metrics=metrics,
        observation_space=_space(structure, {group.layout.name: group.space for group in groups}),
        action_space=actions.policy_space(action_layout, source.action_space),
        blank_action=actions.blank_action(source.action_space),
    )


def _bind_metric(metric: Metric, reader: Reader) -> BoundMetric:
    read = reader.read(metric.source, widths={"reward": 1})
    if (size := math.prod(read.shape)) != 1:
        raise Mistake(
            Code.WRONG_SHAPE, f"a metric is one number, and this is {size}", f"pick one, as in {read.name}[0]"
        )
    return BoundMetric(read.feeds[0], metric.reduce)


def _space(structure: Any, by_group: dict[str, Any]) -> Any:
    if isinstance(structure, dict):
        return spaces.Dict({key: _space(structure[key], by_group) for key in sorted(structure)})
    return by_group[structure] if isinstance(structure, str) else spaces.Tuple(_space(s, by_group) for s in structure)
