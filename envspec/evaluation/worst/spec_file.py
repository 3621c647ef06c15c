"""worst.yaml, the spec that has the worst cases as its variants."""

from pathlib import Path

from envspec.compiler.program import Program
from envspec.errors import EnvspecError
from envspec.evaluation.worst.keys import Keys
from envspec.files import read_bytes
from envspec.frontend.child_spec import child_text
from envspec.frontend.parents import files_extended

WORST_FILE = "worst.yaml"
_HEADER = "# Written by `envspec eval --worst`, which replaces it."


def worst_text(folder: Path, program: Program, keys: Keys) -> str:
    """Write the spec that extends a program's by some keys, for a file in this folder."""
    return f"{_HEADER}\n{child_text(program.document.extended_by(keys), folder)}"


def require_room_for_worst(folder: Path, program: Program) -> None:
    """Check that worst.yaml would replace only an earlier one, and none that the spec is made of."""
    path = folder / WORST_FILE
    elsewhere = "choose another folder (--out)"
    if not path.exists():
        return
    own = program.document.files
    files = [*own, *(parent.path for file in own for parent in files_extended(file))]
    if path.resolve() in map(Path.resolve, files):
        raise EnvspecError(f"the worst case would replace {path}, which this spec is made of; {elsewhere}")
    if not read_bytes(path, elsewhere).startswith(_HEADER.encode()):
        raise EnvspecError(
            f"the worst case would replace {path}, which envspec has not written; move it, or {elsewhere}"
        )
