"""Makes fit.json and report.html."""

from typing import Any

from envspec.evaluation import plots, wrapping
from envspec.evaluation.page import Exhibit
from envspec.files import render_template
from envspec.fitting import figures, findings
from envspec.fitting.run import Fit
from envspec.fitting.validation import DRAWS, coverage, rms
from envspec.physics.elements import HINGE

_VERSION = 1
_MOST_REPLAYS = 6
_MOST_RANGES = 200


def record(fit: Fit) -> dict[str, Any]:
    """Collect what fit.json holds."""
    parameters = [
        {"path": unknown.path, "element": unknown.element, "value": value, "low": low, "high": high, "status": status}
        for unknown, value, low, high, status in fit.parameters
    ]
    by_joint = zip(
        fit.names,
        rms([each.before for each in fit.replays]).tolist(),
        rms([each.after for each in fit.replays]).tolist(),
        coverage(fit.replays).tolist(),
        strict=True,
    )
    return {
        "format": "envspec-fit",
        "version": _VERSION,
        "name": fit.program.spec.name,
        "fitted_on": [log.name for log in dict.fromkeys(window.log for window in fit.solution.windows)],
        "held_out": [{"log": each.window.log.name, "from": float(each.window.times[0])} for each in fit.replays],
        "error_before": fit.error_before,
        "error_after": fit.error_after,
        "coverage": fit.coverage,
        "joints": [
            dict(zip(("name", "error_before", "error_after", "coverage"), row, strict=True)) for row in by_joint
        ],
        "parameters": parameters,
        "alike": [[each.unknown.label for each in group] for group in fit.alike],
        "unexplained": findings.unexplained_joints(fit),
        "warnings": findings.warnings(fit),
    }


def page(fit: Fit, data: dict[str, Any]) -> str:
    """Make the report's HTML, which needs no other file. `data` is the fit's `record`."""
    units = ["rad" if type_ == HINGE else "m" for type_ in fit.model.jnt_type[fit.joints]]
    caption = (
        "The simulations get the log's first state, and then only its controls. Before is the spec's nominal, and "
        f"after the fitted values. The band spans {DRAWS} draws from the new ranges, and twice the log's noise."
    )
    with plots.style():
        sections = [
            Exhibit(f"Held out: {each.window.log.name}", caption, figures.held_out(each, fit.names, units))
            for each in fit.replays[:_MOST_REPLAYS]
        ]
        caption = "Each bar is a new range, within the spec's. It covers the fit's uncertainty and the logs' scatter."
        sections.append(Exhibit("Ranges", caption, figures.ranges(fit.parameters[:_MOST_RANGES])))

    unit = findings.unit(fit)
    joints: list[tuple[str, ...]] = [("joint", f"error before ({unit})", f"error after ({unit})", "inside the band")]
    for joint in data["joints"]:
        errors = (f"{1000 * joint[key]:.4g}" for key in ("error_before", "error_after"))
        joints.append((joint["name"], *errors, f"{joint['coverage']:.0%}"))
    return render_template(
        "fit.html.jinja",
        whole=wrapping.as_html,
        data=data,
        summary=findings.summary(fit),
        sections=sections,
        parameters=findings.parameter_table(fit),
        joints=joints,
        most_replays=_MOST_REPLAYS,
    )
