"""Tells where a policy's margins lie beside training's ranges, and what they mean on a terrain."""

from collections.abc import Iterator

from envspec.evaluation.evaluated import MARGINS_OF, Evaluated
from envspec.evaluation.measure import Measure
from envspec.evaluation.results import Margin, success_metrics
from envspec.evaluation.verdict.findings import Finding, Grade, some
from envspec.sections.terrain.model import addresses_of, shape_of, tile_names
from envspec.spec.scalars import one_line

# By a tile's shape: what a policy does on the values above zero, and on those below.
_FEATS = {
    "slope": ("climbs grades", "descends grades"),
    "stairs": ("climbs steps", "descends steps"),
    "bumps": ("crosses bumps",),
    "waves": ("crosses waves",),
    "blocks": ("crosses blocks",),
    "stones": ("crosses gaps",),
    "image": ("crosses heights",),
}


def findings(evaluated: Evaluated, policy: str) -> Iterator[Finding]:
    """Say along which paths a policy breaks, if its margins were searched for."""
    measure = evaluated.measure
    bar = evaluated.details.margin_bar
    if bar is None:
        return
    margins = _margins_of(evaluated, policy)
    failed = [name for name in evaluated.failures.get(policy, {}) if name.startswith(MARGINS_OF)]
    if failed:
        paths = [name.removeprefix(MARGINS_OF) for name in failed]
        yield Finding(Grade.FAULT, f"Its margins along {some(paths)} are not known", "the search raised an error")
    if margins:
        is_whole = not (failed or evaluated.details.cut_short)
        yield from _breaks(margins, measure, bar, is_whole)
        has_success = any(success_metrics(result.episodes) for result in evaluated.results[policy].values())
        if has_success and not measure.is_success:
            yield Finding(Grade.NOTE, f"Margins go by the {measure.name} alone", "its success may fall sooner")
    elif not failed:
        yield Finding(Grade.UNSURE, "No path was searched for margins")


def on_tiles(evaluated: Evaluated, policy: str) -> Iterator[Finding]:
    """Say how rough each tile may get, as in "it climbs steps of up to about 9 cm"."""
    training = evaluated.program.training
    by_path = {margin["path"]: margin for margin in _margins_of(evaluated, policy)}
    for name in tile_names(training):
        feats = _FEATS.get(shape_of(training, name), ())
        if not feats:
            continue
        address = addresses_of(training, name)[0]
        margin = by_path.get(".".join(address))
        if not margin or margin["high"] == 0:  # it is broken on flat ground
            continue

        clauses = []
        sides = zip(feats, (margin["high"], margin["low"]), reversed(margin["searched"]), strict=False)
        for feat, at_break, furthest in sides:
            if at_break is not None:
                rounded = float(f"{at_break:.2g}")  # the search is no more exact
                clauses.append(f"{feat} of up to about {_amount(address[-1], rounded)}")
            elif furthest:
                clauses.append(f"{feat} of {_amount(address[-1], furthest)}, the most that was tried")
        yield Finding(Grade.WEAK, f"On the tile {one_line(name)}", f"it {', and '.join(clauses)}")


def _margins_of(evaluated: Evaluated, policy: str) -> list[Margin]:
    return [each for each in evaluated.details.margins if each["policy"] == policy]


def _breaks(margins: list[Margin], measure: Measure, bar: float, is_whole: bool) -> Iterator[Finding]:
    if all(each["low"] is not None and each["low"] == each["high"] for each in margins):
        yield Finding(Grade.WEAK, "It has no margins", "it is broken even where their search starts")
        return
    by_place: dict[str | None, list[str]] = {}
    for each in margins:
        by_place.setdefault(_place_of_break(each), []).append(each["path"])

    falls = f"its mean {measure.name} {measure.word('falls below', 'rises above')} {bar:g}"
    if "before" in by_place:
        yield Finding(Grade.WEAK, f"Breaks between nominal and the trained range of {some(by_place['before'])}", falls)
    if "inside" in by_place:
        yield Finding(Grade.WEAK, f"Breaks within the trained range of {some(by_place['inside'])}", falls)
    if "inside" not in by_place and "before" not in by_place:
        moved = "with one path moved at a time"
        if not is_whole:
            moved += f" along {some([each['path'] for each in margins])}"
        stays = f"{moved}, its mean {measure.name} stays {measure.word('above', 'below')} {bar:g} at the values tried"
        if "beyond" in by_place:
            headline = f"Breaks beyond the trained range of {some(by_place['beyond'])}"
            yield Finding(Grade.WEAK, headline, f"{stays} within the trained ranges")
        else:
            yield Finding(Grade.HOLDS, "No break as far as each path was searched", stays)

    spread = [each["path"] for each in margins if "by_spread" in each]
    if spread:
        detail = "it breaks sooner where the draws differ than where they move together"
        yield Finding(Grade.NOTE, f"The spread of {some(spread)} matters", detail)


def _place_of_break(margin: Margin) -> str | None:
    """Where its nearest break lies: "before", "inside" or "beyond" the trained range."""
    low = margin["low"]
    high = margin["high"]
    first, last = margin["trained"]
    if any(end is not None and first <= end <= last for end in (low, high)):
        return "inside"
    if (high is not None and high < first) or (low is not None and low > last):
        return "before"
    return None if low is None and high is None else "beyond"


def _amount(key: str, value: float) -> str:
    return f"{100 * abs(value):.3g}{'%' if key == 'grade' else ' cm'}"
