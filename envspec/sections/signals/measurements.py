"""Binds the measurements: the signals with `from: signal.NAME`.

Each is three definitions. `true NAME` is what it measures, `measured NAME` is that as the sensor gives it, and NAME has
the offset and the scale too. Formulas stop at the second, and take it as an input: in training from a channel of the
same name, and on a robot from the caller.
"""

import graphlib
from collections.abc import Callable, Collection

from envspec.expressions.formulas import Operation
from envspec.expressions.lowering import Definition, Definitions
from envspec.expressions.operators import INDEX, INPUT, MEASURED
from envspec.expressions.syntax import NAME, Part
from envspec.layout.layout import TermLayout
from envspec.sections.base.draft import PlanDraft
from envspec.sections.signals.measuring import Measurement
from envspec.sections.signals.model import MEASUREMENT_SETTINGS, SIGNAL_PREFIX, SourceSignal
from envspec.sections.signals.sensor_draws import draw_errors
from envspec.sections.signals.stage import SIGNALS
from envspec.sources import references
from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.variants import Variant
from envspec.stages.channels import BoundFormulas
from envspec.stages.term_stages import Delay, SensorError, TermContext


def true_name(name: str) -> str:
    """Name the definition of what a measurement measures."""
    return f"true {name}"


def measured_name(name: str) -> str:
    """Name the definition, and the channel, of a measurement's raw values."""
    return f"measured {name}"


def raw_definitions(name: str, signal: SourceSignal) -> dict[str, Definition]:
    """Define a measurement as if it had no offset and no scale."""
    reference = references.parse(signal.source)
    truth = (Part(NAME, name=reference.key), Part(INDEX, (0,), picks=reference.span or slice(None)))
    measured = (Part(NAME, name=true_name(name)), Part(MEASURED, (0,), name=SIGNAL_PREFIX + name))
    return {
        true_name(name): Definition(truth, (SIGNALS, name, "from")),
        measured_name(name): Definition(measured),
        name: Definition((Part(NAME, name=measured_name(name)),)),
    }


def input_of(definitions: Definitions, name: str, signal: SourceSignal) -> Operation:
    """Describe a measurement as an input. The fingerprint covers its `source`, so that has no signal's name in it."""
    formulas = definitions.formulas({name: true_name(name)}, through_measurements=True)
    assert formulas
    whole = formulas.steps[formulas.outputs[0][1]]
    if whole.kind == INPUT:
        return Operation(INPUT, whole.width, name=SIGNAL_PREFIX + name, source=whole.source)
    source = f"measured {formulas.meaning(name)}"
    return Operation(INPUT, whole.width, name=SIGNAL_PREFIX + name, source=source, measures=signal.source)


def require_measurable(truth: BoundFormulas) -> None:
    """The reward may read a measurement, so that is taken before the step has a result."""
    for result in sorted(truth.channels & {"reward", "done"}):
        message = f"this measures `{result}`, which is known only after the measurements are taken"
        raise Mistake(Code.CYCLE, message, "put the noise, the bias and the delay on the observation term", ("from",))


def in_order(names: Collection[str], needs: Callable[[str, str], bool]) -> list[str]:
    """Sort some measurements so that each comes after all that it `needs`."""
    earlier = {name: [other for other in sorted(names) if needs(name, other)] for name in sorted(names)}
    return list(graphlib.TopologicalSorter(earlier).static_order())


def planned(draft: PlanDraft, variant: Variant, name: str, truth: BoundFormulas) -> Measurement:
    """Add a measurement's draws to a plan, and choose the stages of an observation term that apply them."""
    here = (SIGNALS, name)
    ((channel, position),) = truth.formulas.outputs
    term = TermLayout(name, channel, (truth.formulas.steps[position].width,))
    context = TermContext(term, "float64", here, draw_errors(draft, variant, term, here, MEASUREMENT_SETTINGS))
    stages = (SensorError(context), Delay(context))
    return Measurement(channel, truth, tuple(stage for stage in stages if stage.is_needed()))
