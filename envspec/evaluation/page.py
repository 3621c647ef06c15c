"""Builds report.html for `Report.save`.

This module chooses the figures and their captions, `plots` draws them, and a template lays the page out.
"""

import base64
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from envspec.compiler.program import Program
from envspec.evaluation import draws, plots, reached, tables, tile_pictures, tiles, wrapping
from envspec.evaluation.evaluated import Evaluated, trial_length
from envspec.evaluation.results import Clip, strayed, too_few_trials
from envspec.evaluation.results_json import ReportData
from envspec.evaluation.standing import Standings
from envspec.evaluation.verdict.ranking import FURTHER, Verdict
from envspec.files import render_template
from envspec.frontend.sweeps import swept_by, value_label
from envspec.spec.families import Range
from envspec.spec.nodes import Address
from envspec.spec.variants import Variant, differences

_MOST_PANELS = 24
_MOST_ROWS = 200
_MOST_MARGINS = 60


class Exhibit(NamedTuple):
    """One figure or video of the page. Its `image` is a data URL."""

    title: str
    caption: str
    image: str


def page(evaluated: Evaluated, standings: dict[str, Standings], verdict: Verdict, data: ReportData) -> str:
    """Make the report's HTML, which needs no other file."""
    program = evaluated.program
    variants = [program.variant(name) for name in evaluated.variants]
    default = program.variant("default")
    changes = {}
    for variant in variants:
        if not variant.sweep:
            before = program.training if variant is default else default
            changes[variant.name] = differences(before, variant)

    with plots.style():
        figures = [
            *_of_variants(evaluated, variants),
            *_of_terrain(program, variants),
            *_of_margins(evaluated),
            *_of_sweeps(evaluated, variants),
            *_of_draws(evaluated, variants[0].name),
        ]
    return render_template(
        "report.html.jinja",
        data=data,
        whole=wrapping.as_html,
        verdict=verdict,
        further=FURTHER,
        warnings=_warnings(evaluated, data),
        table=tables.summary_table(evaluated, standings),
        objective_table=tables.objective_table(evaluated),
        reached_table=tables.reached_table(evaluated),
        margin_table=tables.margin_table(evaluated),
        worst_table=tables.worst_table(evaluated),
        sections=figures,
        videos=[_video(clip, evaluated) for clip in evaluated.details.clips],
        changes=changes,
    )


def _warnings(evaluated: Evaluated, data: ReportData) -> list[str]:
    warnings = tables.failure_lines(evaluated.failures, len(evaluated.results))
    warnings += reached.shortfalls(evaluated.reached, evaluated.names_policies)
    tasks = data["results"][0]["tasks"]
    too_few = too_few_trials(tasks["trials"], trial_length(evaluated.program)) if tasks else None
    return warnings + [each for each in (too_few, evaluated.details.no_video) if each]


def _video(clip: Clip, evaluated: Evaluated) -> Exhibit:
    title = f"{clip.variant}, {clip.policy}" if evaluated.names_policies else clip.variant
    outcome = f"a return of {clip.episode_return:.4g} in {clip.length:,} steps"
    if evaluated.measure.metric is not None:
        value = evaluated.measured[clip.policy][clip.variant].values[clip.episode]
        outcome = f"{evaluated.measure.name} {value:.4g} and {outcome}"
    caption = f"the {clip.rank} episode ({clip.episode}), with {outcome}"
    if clip.speed > 1.05:
        caption += f", at {clip.speed:.2g} times its speed"
    in_table = evaluated.results[clip.policy][clip.variant].episodes.returns[clip.episode]
    warning = strayed(clip.episode_return, in_table)
    if warning:
        caption += f"; {warning}"
    return Exhibit(title, caption, "data:video/webm;base64," + base64.b64encode(clip.video).decode())


def _of_variants(evaluated: Evaluated, variants: list[Variant]) -> Iterator[Exhibit]:
    single = [variant for variant in variants if not variant.sweep]
    if not single:
        return
    rows = {}
    for variant in single[:_MOST_ROWS]:
        label = f"{variant.name} †" if variant.held_out else variant.name
        rows[label] = evaluated.on_variant(variant.name)
    measure = evaluated.measure.name
    caption = f"Mean {measure} with its 95% interval; each faint mark is an episode."
    if any(variant.held_out for variant in single):
        caption += " † Held out from training."
    caption += _left_out(len(single), _MOST_ROWS, "variants", "the table")
    yield Exhibit("Variants", caption, plots.variants(rows, list(evaluated.results), measure))


def _of_terrain(program: Program, variants: list[Variant]) -> Iterator[Exhibit]:
    samples = tile_pictures.samples(program, variants)
    if not samples:
        return
    caption = (
        "Each kind of tile at its roughest in training, or else in the first variant that has it. Higher ground is "
        "lighter. Below each is a section through its centre, in metres."
    )
    caption += _left_out(len(samples), _MOST_PANELS, "tiles", "the spec")
    yield Exhibit("Terrain", caption, tile_pictures.pictures(samples[:_MOST_PANELS]))


def _of_margins(evaluated: Evaluated) -> Iterator[Exhibit]:
    margins = evaluated.details.margins
    if not margins:
        return
    measure = evaluated.measure
    caption = (
        f"From nominal, each path is moved by itself. Its bar covers the values at which the mean {measure.name} "
        f"stayed {measure.word('above', 'below')} {evaluated.details.margin_bar:g}, and a cross marks a break."
    )
    if any("by_spread" in margin for margin in margins):
        caption += " Where the table says spread, the bar is a range over which the path's draws differ."
    caption += _left_out(len(margins), _MOST_MARGINS, "margins", "the table")
    yield Exhibit("Margins", caption, plots.margin_bars(margins[:_MOST_MARGINS], list(evaluated.results)))


def _of_sweeps(evaluated: Evaluated, variants: list[Variant]) -> Iterator[Exhibit]:
    sweeps: dict[str, list[Variant]] = {}
    for variant in variants:
        if variant.sweep:
            sweeps.setdefault(variant.sweep, []).append(variant)
    for name, points in sweeps.items():
        yield Exhibit(f"Sweep: {name}", *_sweep(evaluated, points))


def _of_draws(evaluated: Evaluated, name: str) -> Iterator[Exhibit]:
    measure = evaluated.measure.name
    values = {policy: measured.values for policy, measured in evaluated.on_variant(name).items()}
    episodes = evaluated.results[next(iter(values))][name].episodes  # all policies get the same tasks and draws
    if episodes.tasks is not None:
        yield Exhibit(
            "Tasks", f"Mean {measure} on each task of {name}.", plots.by_task(episodes.tasks, values, measure)
        )

    drawn = draws.varying(evaluated.all_draws(name, episodes))
    drawn = tiles.on_own_tiles(evaluated.program.variant(name), drawn)
    if drawn:
        caption = f"Each mark is an episode of {name}; the line joins the means of equally filled bins."
        caption += _left_out(len(drawn), _MOST_PANELS, "draws", "episodes.csv")
        image = plots.against_draws(dict(list(drawn.items())[:_MOST_PANELS]), values, measure)
        title = evaluated.measure.metric or "Return"
        yield Exhibit(f"{title} against each draw", caption, image)


def _left_out(count: int, most: int, things: str, rest: str) -> str:
    """Return a caption's sentence about what was too much to draw, or "" if everything is drawn."""
    if count <= most:
        return ""
    return f" Only the first {most} of {count} {things} are drawn; {rest} has them all."


def _sweep(evaluated: Evaluated, points: list[Variant]) -> tuple[str, str]:
    """A sweep's caption and image: a curve for one axis, and for more, heat maps over the two longest."""
    axes = {key: _axis(evaluated.program, points, key) for key in points[0].point}
    longest = sorted(axes, key=lambda key: -len(axes[key].values))[:2]
    # Values are found by their labels, because to a dict 1 and true are the same.
    places = {}
    for key, axis in axes.items():
        if key in longest:
            places[key] = {value_label(value): index for index, value in enumerate(axis.values)}

    # Each policy, and each combination of the other axes, has a curve or a panel of its own.
    means: plots.Means = {}
    for point in points:
        place = tuple(places[key][value_label(point.point[key])] for key in places)
        others = [f"{key}={value_label(value)}" for key, value in point.point.items() if key not in places]
        for policy, results in evaluated.measured.items():
            title = [str(policy), *others] if evaluated.names_policies else others
            panel = means.setdefault(", ".join(title), {})
            if point.name in results:
                panel[place] = results[point.name].mean
    measure = evaluated.measure.name
    if len(axes) == 1:
        return f"Mean {measure} with its 95% interval.", plots.curve(axes[longest[0]], means, measure)

    across, up = (axes[key] for key in places)
    filled = [(title, panel) for title, panel in means.items() if panel]
    caption = f"Mean {measure} at each point." + _left_out(len(means), _MOST_PANELS, "panels", "the table")
    if len(axes) > 2 and across.trained and up.trained:
        caption += " The training range is that of the two axes drawn; a panel's own values may lie outside training."
    return caption, plots.heat_map(across, up, dict(filled[:_MOST_PANELS]), measure)


def _axis(program: Program, points: list[Variant], key: str) -> plots.Axis:
    """Describe one axis of a sweep: its label, its values, and the range that training covers."""
    example = points[0]
    swept = swept_by(key, example, program.spec)
    label = key
    if swept.parameter:
        trained = _trained_parameter(program.training, swept.address, *swept.parameter)
    else:
        edits = [edit for edit in program.family_plan(example).edits if edit.address[:2] == swept.address[:2]]
        if edits:
            label = f"{key} ({edits[0].operation} {edits[0].target})"
        trained = _trained_range(program.training, example, swept.address, is_edit=bool(edits))

    by_label = {value_label(point.point[key]): point.point[key] for point in points}
    axis = plots.Axis(label, list(by_label.values()), trained)
    if axis.numbers is None:
        return axis
    return axis._replace(values=np.sort(axis.numbers).tolist())


def _trained_parameter(training: Variant, address: Address, family: str, parameter: str) -> Range | None:
    """Training has just one value of a parameter such as `normal.std`, if it draws from that family at all."""
    distribution = training.distribution(address)
    parameters = distribution and getattr(distribution, family)
    if not parameters:
        return None
    value = getattr(parameters, parameter) or 0
    return value, value


def _trained_range(training: Variant, point: Variant, swept: Address, is_edit: bool) -> Range | None:
    """One value may go to several axes of a term, and training then covers it only if it does so on all of them."""
    ranges = []
    for address, setting in point.settings.items():
        if address[: len(swept)] == swept:
            ranges.append(training.range(address, setting.type.neutral if is_edit else 0))
    known = [each for each in ranges if each]
    if not known:
        return None
    low = max(low for low, _ in known)
    high = min(high for _, high in known)
    return (low, high) if low <= high else None
