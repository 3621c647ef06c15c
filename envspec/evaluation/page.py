"""Builds report.html for `Report.save`.

This module chooses the figures and their captions, `plots` draws them, and a template lays the page out.
"""

import base64
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from envspec.compiler.program import Program
from envspec.evaluation import plots, reached, tables
from envspec.evaluation.margin_plot import margin_bars
from envspec.evaluation.results import Clip, strayed, too_few_trials
from envspec.evaluation.results_json import ReportData
from envspec.files import render_template
from envspec.frontend.sweeps import swept_by, value_label
from envspec.sections.randomize.model import Randomization
from envspec.spec.variants import Variant, differences

_MOST_PANELS = 24
_MOST_ROWS = 200
_MOST_MARGINS = 60


class Section(NamedTuple):
    """One figure of the page.

    Attributes:
        title: Its heading.
        caption: The text that explains it.
        image: The figure or the video, as a data URL.
    """

    title: str
    caption: str
    image: str


def page(evaluated: tables.Evaluated, data: ReportData, verdict: list[str]) -> str:
    """Make the report's page, which needs no other file.

    Args:
        evaluated: The results.
        data: The same, as results.json holds them.
        verdict: The paragraphs that go at the top.

    Returns:
        The HTML.
    """
    program = evaluated.program
    variants = [program.variant(name) for name in evaluated.variants]
    default = program.variant("default")
    changes = {v.name: differences(program.training if v is default else default, v) for v in variants if not v.sweep}
    warnings = tables.failure_lines(evaluated.failures, len(evaluated.results))
    warnings += reached.shortfalls(evaluated.reached, len(evaluated.results))
    tasks = data["results"][0]["tasks"]
    too_few = too_few_trials(tasks["trials"], tables.trial_length(program)) if tasks else None
    if too_few:
        warnings.append(too_few)
    if evaluated.details.no_video:
        warnings.append(evaluated.details.no_video)
    with plots.style():
        sections = list(_sections(evaluated, variants))
    rows = {"table": tables.table(evaluated), "task_table": tables.task_table(evaluated)}
    rows["reached_table"] = reached.reached_table(evaluated.reached, len(evaluated.results))
    rows["margin_table"] = tables.margin_table(evaluated)
    videos = [_video(clip, evaluated) for clip in evaluated.details.clips]
    parts = {"verdict": verdict, "warnings": warnings, "sections": sections, "videos": videos, "changes": changes}
    return render_template("report.html.jinja", data=data, **parts, **rows)


def _video(clip: Clip, evaluated: tables.Evaluated) -> Section:
    title = f"{clip.variant}, {clip.policy}" if len(evaluated.results) > 1 else clip.variant
    caption = (
        f"the {clip.rank} episode ({clip.episode}), with a return of {clip.episode_return:.4g} in {clip.length:,} steps"
    )
    caption += f", at {clip.speed:.2g} times its speed" if clip.speed > 1.05 else ""
    in_table = evaluated.results[clip.policy][clip.variant].episodes.returns[clip.episode]
    warning = strayed(clip.episode_return, in_table)
    if warning:
        caption += f"; {warning}"
    return Section(title, caption, "data:video/webm;base64," + base64.b64encode(clip.video).decode())


def _sections(evaluated: tables.Evaluated, variants: list[Variant]) -> Iterator[Section]:
    single = [variant for variant in variants if not variant.sweep]
    if single:
        rows = {}
        for variant in single[:_MOST_ROWS]:
            name = variant.name
            label = f"{name} †" if variant.held_out else name
            rows[label] = {policy: results[name] for policy, results in evaluated.results.items() if name in results}
        caption = "Mean return with its 95% interval; each faint mark is an episode."
        if any(variant.held_out for variant in single):
            caption += " † Held out from training."
        caption += _left_out(len(single), _MOST_ROWS, "variants", "the table")
        yield Section("Variants", caption, plots.variants(rows, list(evaluated.results)))

    margins = evaluated.details.margins
    if margins:
        caption = (
            f"From nominal, each path is moved by itself. Its bar covers the values at which the mean return stayed "
            f"above {evaluated.details.least_return:g}, and a cross marks a break."
        )
        if any("by_spread" in margin for margin in margins):
            caption += " Where the table says spread, the bar is a range over which the path's draws differ."
        caption += _left_out(len(margins), _MOST_MARGINS, "margins", "the table")
        yield Section("Margins", caption, margin_bars(margins[:_MOST_MARGINS], list(evaluated.results)))

    sweeps: dict[str, list[Variant]] = {}
    for variant in variants:
        if variant.sweep:
            sweeps.setdefault(variant.sweep, []).append(variant)
    for name, points in sweeps.items():
        yield Section(f"Sweep: {name}", *_sweep(evaluated, points))

    first = variants[0].name
    played = {policy: results[first].episodes for policy, results in evaluated.results.items() if first in results}
    returns = {policy: episodes.returns for policy, episodes in played.items()}
    episodes = next(iter(played.values()))  # all policies get the same tasks and draws
    if episodes.tasks is not None:
        yield Section("Tasks", f"Mean return on each task of {first}.", plots.by_task(episodes.tasks, returns))
    drawn = evaluated.varying_draws(first, episodes)
    if drawn:
        caption = f"Each mark is an episode of {first}; the line joins the means of equally filled bins."
        caption += _left_out(len(drawn), _MOST_PANELS, "draws", "episodes.csv")
        image = plots.against_draws(dict(list(drawn.items())[:_MOST_PANELS]), returns)
        yield Section("Return against each draw", caption, image)


def _left_out(count: int, most: int, things: str, rest: str) -> str:
    """Return a caption's sentence about what was too much to draw, or "" if everything is drawn."""
    return f" Only the first {most} of {count} {things} are drawn; {rest} has them all." if count > most else ""


def _sweep(evaluated: tables.Evaluated, points: list[Variant]) -> tuple[str, str]:
    """A sweep's caption and image: a curve for one axis, and for more, heat maps over the two longest."""
    axes = {key: _axis(evaluated.program, points, key) for key in points[0].point}
    longest = sorted(axes, key=lambda key: -len(axes[key].values))[:2]
    # By label, because to a dict the values 1 and true are the same.
    places = {key: {value_label(v): i for i, v in enumerate(axes[key].values)} for key in axes if key in longest}
    means: plots.Means = {}
    for point in points:
        place = tuple(places[key][value_label(point.point[key])] for key in places)
        others = [f"{key}={value_label(value)}" for key, value in point.point.items() if key not in places]
        for policy, results in evaluated.results.items():
            title = [str(policy), *others] if len(evaluated.results) > 1 else others
            panel = means.setdefault(", ".join(title), {})
            if point.name in results:
                panel[place] = results[point.name].mean
    if len(axes) == 1:
        return "Mean return with its 95% interval.", plots.curve(axes[longest[0]], means)
    across, up = (axes[key] for key in places)
    shown = dict([item for item in means.items() if item[1]][:_MOST_PANELS])
    caption = "Mean return at each point." + _left_out(len(means), _MOST_PANELS, "panels", "the table")
    if len(axes) > 2 and across.trained and up.trained:
        caption += " The training range is that of the two axes drawn; a panel's own values may lie outside training."
    return caption, plots.heat_map(across, up, shown)


def _axis(program: Program, points: list[Variant], key: str) -> plots.Axis:
    """Describe one axis of a sweep: its label, its values, and the range that training covers."""
    example = points[0]
    training = program.training
    swept = swept_by(key, example, program.spec)
    label = key
    trained = None
    term = example.term_at(swept.address)
    if swept.parameter:
        distribution = training.distribution(swept.address)
        family, parameter = swept.parameter
        parameters = getattr(distribution, family) if distribution else None
        trained = (getattr(parameters, parameter) or 0,) * 2 if parameters else None
    elif addresses := [address for address in example.settings if address[: len(swept.address)] == swept.address]:
        # One value may go to several axes of a term, and training then covers it only if it does so on all of them.
        is_term = isinstance(term, Randomization)
        ranges = [
            training.range(address, example.settings[address].type.neutral if is_term else 0) for address in addresses
        ]
        known = [each for each in ranges if each]
        if known:
            low = max(low for low, _ in known)
            high = min(high for _, high in known)
            trained = (low, high) if low <= high else None
    if isinstance(term, Randomization) and not swept.parameter:
        label = f"{key} ({term.operation} {term.target})"
    axis = plots.Axis(label, list({value_label(p.point[key]): p.point[key] for p in points}.values()), trained)
    return axis if axis.numbers is None else axis._replace(values=np.sort(axis.numbers).tolist())
