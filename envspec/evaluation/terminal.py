"""Lays a report out as plain text: the verdict, and then the tables."""

from collections.abc import Iterator
from itertools import zip_longest

from rich.cells import cell_len

from envspec.evaluation import reached, tables
from envspec.evaluation.evaluated import Evaluated
from envspec.evaluation.standing import Standings
from envspec.evaluation.verdict.findings import Finding
from envspec.evaluation.verdict.ranking import FURTHER, Verdict
from envspec.evaluation.wrapping import wrapped

_GAP = "  "


def text(evaluated: Evaluated, standings: dict[str, Standings], verdict: Verdict, width: float) -> str:
    """Write the report in lines of at most `width` columns, which may be infinite."""
    judged: list[str] = []
    further: list[str] = []
    for each in verdict.policies:
        on_policy = f" on {each.policy}" if each.policy else ""
        judged += _listed(f"Verdict{on_policy}", each.findings, width)
        if each.further:
            further += _listed(f"{FURTHER}{on_policy}", each.further, width)
    if verdict.rule:
        judged += wrapped(verdict.rule, width, cell_len)

    names = 2 if evaluated.names_policies else 1
    blocks = [judged, *_in_blocks(tables.summary_table(evaluated, standings), names, width), further]
    for make_table in (tables.margin_table, tables.worst_table, tables.objective_table, tables.reached_table):
        blocks += _in_blocks(make_table(evaluated), names, width)
    lines = ["\n\n".join("\n".join(block) for block in blocks if block)]

    warnings = reached.shortfalls(evaluated.reached, evaluated.names_policies)
    warnings += tables.failure_lines(evaluated.failures, len(evaluated.results))
    for warning in warnings:
        for line in warning.splitlines():
            lines += wrapped(line, width, cell_len)
    return "\n".join(lines)


def _listed(heading: str, findings: list[Finding], width: float) -> Iterator[str]:
    yield from wrapped(f"{heading}:", width, cell_len)
    for finding in findings:
        first, *rest = wrapped(str(finding), width - 2, cell_len)
        yield f"- {first}"
        yield from (f"  {line}" for line in rest)


def _in_blocks(table: tables.Table, names: int, width: float) -> Iterator[list[str]]:
    """A table that is too wide is printed in several blocks, each with the first `names` columns."""
    if not table:
        return
    columns = []
    for index, cells in enumerate(zip(*table, strict=True)):
        room = 0.6 * width / names if index < names else 0.4 * width - names * len(_GAP)
        columns.append([wrapped(cell, room, cell_len) for cell in cells])

    block = columns[:names]
    for column in columns[names:]:
        needed = sum(_width(each) + len(_GAP) for each in block) + _width(column)
        if len(block) > names and needed > width:
            yield _aligned(block, names)
            block = columns[:names]
        block.append(column)
    yield _aligned(block, names)


def _aligned(columns: list[list[list[str]]], names: int) -> list[str]:
    """Names go to the left of their columns, and numbers to the right. Each cell is a list of lines."""
    widths = [_width(column) for column in columns]
    lines = []
    for row in zip(*columns, strict=True):
        for cells in zip_longest(*row, fillvalue=""):
            padded = []
            for index, cell in enumerate(cells):
                padding = " " * (widths[index] - cell_len(cell))
                padded.append(cell + padding if index < names else padding + cell)
            lines.append(_GAP.join(padded).rstrip())
    return lines


def _width(column: list[list[str]]) -> int:
    return max(cell_len(line) for cell in column for line in cell)
