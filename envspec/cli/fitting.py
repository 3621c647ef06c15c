"""`fit`: checks where its files go, fits, and prints what it has found."""

import sys
from collections.abc import Sequence
from pathlib import Path

import typer

from envspec import stopping
from envspec.cli.output import bound_document, emit
from envspec.errors import EnvspecError
from envspec.files import json_text, read_bytes, record_of, write_whole
from envspec.frontend import document
from envspec.frontend.file_paths import path_from

_RECORD = "fit.json"
_PAGE = "report.html"


def fit_and_report(spec: Path, logs: Sequence[Path], held_out: Sequence[Path], out: Path) -> None:
    """Write the fitted spec to `out`, and its report beside it. Nothing is written unless the fit ends."""
    if out.suffix.lower() not in (".yaml", ".yml"):
        raise typer.BadParameter(f"{out} must end in .yaml", param_hint="--out")
    resolved = _read_for_native(spec)
    _, parents = document.validate(spec)
    logs = [log for log in logs if not any(_is_same(log, other) for other in held_out)]  # as from a shell's *.csv
    _require_different(logs, held_out)
    folder = out.with_name(f"{out.stem}_fit")
    _require_room(out, folder, [spec, *parents, *logs, *held_out, *filter(None, [resolved.model_file])])

    from envspec.cli.overview import text_table
    from envspec.fitting import findings, report
    from envspec.fitting.fitted_spec import fitted_spec
    from envspec.fitting.run import fit
    from envspec.pipeline import program_of

    found = fit(program_of(bound_document(resolved)), logs, held_out)
    data = report.record(found)
    files = {
        out: fitted_spec(found, path_from(out.parent, spec)),
        folder / _RECORD: json_text(data),
        folder / _PAGE: report.page(found, data),
    }
    stopping.raise_if_stopped()
    write_whole(files)

    headings, *rows = findings.parameter_table(found)
    emit(text_table("parameters", headings, rows))
    emit(findings.summary(found))
    for warning in data["warnings"]:
        print(f"warning: {warning}", file=sys.stderr)
    next_step = f"envspec check {out}"
    if data["unexplained"]:
        next_step = f"mend {spec} or the logs, and fit again"
    emit(f"wrote {out} and {folder / _PAGE}; next: {next_step}")
    document.read(out)  # a variant may claim what is no longer true of the new ranges


def _read_for_native(spec: Path) -> document.Document:
    """The fit runs on C MuJoCo, whatever the backend that the spec trains on."""
    resolved = document.read(spec)
    if not resolved.spec.logs:
        example = 'logs: {time: time, control: "target_{}", position: "pos_{}"}'
        raise EnvspecError(f"{spec} does not say which columns a log has; add `logs`, as in `{example}`")
    if resolved.spec.env.backend in (None, "native"):
        return resolved
    return document.read(spec, {"env.backend": "native"})


def _is_same(first: Path, second: Path) -> bool:
    return first.exists() and second.exists() and first.samefile(second)


def _require_different(logs: Sequence[Path], held_out: Sequence[Path]) -> None:
    if not logs:
        raise EnvspecError("every log is held out; give another to fit on, or leave out --hold-out")
    given = [*logs, *held_out]
    for index, log in enumerate(given):
        if any(_is_same(log, other) for other in given[:index]):
            raise EnvspecError(f"{log} is given twice, which would make the ranges too narrow; give it once")


def _require_room(out: Path, folder: Path, inputs: Sequence[Path]) -> None:
    elsewhere = "choose another name for --out"
    for path in (out, folder / _RECORD, folder / _PAGE):
        for given in inputs:
            if _is_same(path, given):
                raise EnvspecError(f"--out would overwrite {given}, which the fit reads; {elsewhere}")
    record = folder / _RECORD
    is_earlier_fit = record.is_file() and record_of(read_bytes(record, elsewhere), "fit")
    if not is_earlier_fit and (folder.is_file() or record.exists() or (folder / _PAGE).exists()):
        raise EnvspecError(f"{folder} is in the way of the report, and does not hold an earlier fit's; {elsewhere}")
