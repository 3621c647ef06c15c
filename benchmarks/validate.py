"""`envspec validate`: its start-up against that of its libraries, and its growth with specs and with terms."""

import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import ROOT, ratio, seconds, take_turns

from envspec.cli.validation import validate_paths

HOPPER = ROOT / "examples/hopper.yaml"


def process(*arguments):
    return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True) and 1


def many_specs(folder, count):
    for index in range(count):
        shutil.copy(HOPPER, folder / f"{index}.yaml")


def many_terms(folder, count):
    terms = "".join(
        f"  t{index}: {{target: body.mass, select: b{index}, scale: {{uniform: [0.5, 2]}}}}\n" for index in range(count)
    )
    (folder / "spec.yaml").write_text(f"version: 1\nname: x\nenv: {{kind: brax, id: x}}\nrandomize:\n{terms}")


def validating(fill, count):
    with tempfile.TemporaryDirectory() as folder:
        fill(Path(folder), count)
        return min(seconds(lambda: validate_paths([Path(folder)])) for _ in range(5))


if __name__ == "__main__":
    contenders = {
        "validate": process("-m", "envspec", "validate", HOPPER),
        # Pydantic loads itself on first use, so the bare import is nearly empty.
        "importing pydantic.BaseModel, yaml and typer": process(
            "-c", "import yaml, typer; from pydantic import BaseModel"
        ),
        "importing pydantic, yaml and typer": process("-c", "import pydantic, yaml, typer"),
    }
    rates = take_turns(contenders, 15)
    print(f"one spec: {1 / statistics.median(rates['validate']):.2f} s")
    for name in list(contenders)[1:]:
        print(f"  {ratio(rates, name, 'validate')} times the time of {name}")
    for noun, fill in (("specs", many_specs), ("terms", many_terms)):
        few, many = validating(fill, 100), validating(fill, 1000)
        print(f"100 {noun}: {few:.3f} s; 1,000: {many:.3f} s, {many / few:.1f} times as long")
