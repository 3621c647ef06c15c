"""report.html: what goes on the page. `plots` draws it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from envspec.compiler.program import Program
from envspec.evaluation import plots
from envspec.files import render_template
from envspec.spec.variants import Variant, differences

if TYPE_CHECKING:
    from envspec.evaluation.report import Report

_WIDEST_TERM = 8  # a term with more draws is plotted by their mean
_MOST_PANELS = 24


class Section(NamedTuple):
    title: str
    caption: str
    image: str


def page(report: "Report") -> str:
    program = report._program
    variants = [program.variant(name) for name in report.variants]
    default = program.variant("default")
    changes = {v.name: differences(program.training if v is default else default, v) for v in variants if not v.sweep}
    with plots.style():
        sections = list(_sections(report, variants))
    return render_template(
        "report.html.jinja", data=report.to_data(), sections=sections, table=report._table(), changes=changes
    )


def _sections(report: "Report", variants: list[Variant]) -> Iterator[Section]:
    results, sweeps = report.results, dict[str, list[Variant]]()
    for variant in variants:
        if variant.sweep:
            sweeps.setdefault(variant.sweep, []).append(variant)
    if single := [variant for variant in variants if not variant.sweep]:
        rows = {v.name + " †" * v.held_out: {policy: results[policy][v.name] for policy in results} for v in single}
        caption = "Mean return with its 95% interval; each faint mark is an episode."
        yield Section(
            "Variants", caption + " † Held out from training." * any(v.held_out for v in single), plots.variants(rows)
        )

    for name, points in sweeps.items():
        axes = [_axis(report._program, points, key) for key in points[0].point]
        means = {policy: {tuple(v.point.values()): results[policy][v.name].mean for v in points} for policy in results}
        if len(axes) == 1:
            yield Section(f"Sweep: {name}", "Mean return with its 95% interval.", plots.curve(axes[0], means))
        elif len(axes) == 2:
            yield Section(f"Sweep: {name}", "Mean return at each point.", plots.heat_map(axes[0], axes[1], means))

    first = variants[0].name
    played = {policy: results[policy][first].episodes for policy in results}
    returns = {policy: episodes.returns for policy, episodes in played.items()}
    if (tasks := next(iter(played.values())).tasks) is not None:
        yield Section("Tasks", f"Mean return on each task of {first}.", plots.by_task(tasks, returns))
    if drawn := _varying_draws(report, first):
        caption = f"Each mark is an episode of {first}; the line joins the means of equally filled bins."
        yield Section("Return against each draw", caption, plots.against_draws(drawn, returns))


def _axis(program: Program, points: list[Variant], key: str) -> plots.Axis:
    values = list(dict.fromkeys(point.point[key] for point in points))
    example, training = points[0], program.training
    swept = (a for a, setting in example.settings.items() if setting.origin[:4] == (*example.origin, "sweep", key))
    address, trained = next(swept, None), None
    if address and address[0] == "randomize":
        operation = example.terms[address].operation
        key, trained = f"{key} ({operation} {example.terms[address].target})", training.range(address, operation)
    elif address and key.endswith(".std"):
        normal = (distribution := training.distribution(address)) and distribution.normal
        trained = (normal.std, normal.std) if normal else None
    elif address:
        trained = training.range(address)
    return plots.Axis(key, values, trained)


def _varying_draws(report: "Report", variant: str) -> dict[str, Any]:
    played = report[variant].episodes
    wide = {name: values for name, values in played.params.items() if values.shape[1] > _WIDEST_TERM}
    drawn = {
        label: values
        for label, values in report._draws(variant, played).items()
        if label.rpartition("[")[0] not in wide
    }
    drawn |= {f"{name} (mean of {values.shape[1]})": values.mean(axis=1) for name, values in wide.items()}
    return dict([item for item in drawn.items() if np.ptp(item[1]) > 0][:_MOST_PANELS])
