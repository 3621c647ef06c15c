"""Finds the column of a log that belongs to each of the model's actuators and joints."""

from collections import Counter

from envspec.errors import listing
from envspec.physics.elements import HINGE, SLIDE, owners
from envspec.resolving.calibration import patterns_by_slot
from envspec.sections.base.binding import Binding, BoundSection
from envspec.sections.logs.model import NAME, LogsSection
from envspec.spec.diagnostics import Code, Findings, Mistake


class BoundLogs(BoundSection):
    """`controls` are the columns by the index of a control, and `positions` by that of a joint."""

    def __init__(self, binding: Binding, findings: Findings) -> None:
        super().__init__(binding, findings)
        self.controls: dict[int, str] = {}
        self.positions: dict[int, str] = {}
        self.control_labels: list[str] = []  # of those that have a column
        logs = binding.spec.logs
        if not logs:
            return

        model = binding.opened_env.require_simulator("a log").model
        actuators = owners(model, "actuator_ctrlrange")
        controls = [label for index in range(len(actuators.names)) for label in actuators.row_labels(index)]
        joints = owners(model, "jnt")
        scalars = {i: joints.label(i) for i in range(model.njnt) if model.jnt_type[i] in (HINGE, SLIDE)}
        with findings.at(LogsSection.key):
            self.controls = _columns(logs.control, dict(enumerate(controls)), "control", "actuator")
            self.control_labels = [controls[index] for index in self.controls]
        with findings.at(LogsSection.key):
            self.positions = _columns(logs.position, scalars, "position", "joint")


def _columns(given: dict[str, str], labels: dict[int, str], key: str, noun: str) -> dict[int, str]:
    matches = patterns_by_slot(given, [[label] for label in labels.values()], key, noun)
    columns = {}
    for slot, (index, label) in enumerate(labels.items()):
        if slot in matches:
            columns[index] = given[matches[slot]].replace(NAME, label).strip()

    # Two actuators may be sent one command, but a mapping has to say so by their names.
    from_globs = Counter(given[pattern] for pattern in matches.values() if pattern not in labels.values())
    for column, count in from_globs.items():
        if count > 1 and NAME not in column:
            sharing = listing(labels[index] for index in columns if columns[index] == column.strip())
            hint = f'put {NAME} where the name goes, as in "{column}_{NAME}", or map each {noun} to its column'
            raise Mistake(Code.CONFLICT, f"{sharing} would all have the column {column!r}", hint, (key,))
    return columns
