"""The docs' specs and snippets run, and their tables and diagnostics are what the code gives."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import manual
import pytest
from helpers import EXAMPLES, ROOT, cli, python

import envspec
from envspec.frontend import document

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
# A block with a `title` is a file or, as a diff, adds lines to one.
# One whose title is `from PROGRAM` is a part of that program.
BLOCK = re.compile(r'```(\w+)(?: title="(from )?([^"]+)")?\n(.*?)```', re.S)
RUNS_SLOWLY = {"README", "architecture", "envs", "evaluation", "factories", "model_tasks", "observations", "play"}
RUNS_SLOWLY |= {"guide_env", "guide_fit", "guide_lift", "guide_robot", "trainers", "training"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_generated_parts_are_current_and_the_links_lead_somewhere(page):
    text = page.read_text()
    assert text == manual.refreshed(text), "run python tests/support/manual.py"
    assert all((page.parent / link).exists() for link in re.findall(r"\]\(([^)#]+)", text))


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(p, marks=[pytest.mark.slow] * (p.stem in RUNS_SLOWLY))
        for p in PAGES
        if re.search("```(python|yaml|sh\nenvspec)", p.read_text())
    ],
    ids=lambda page: page.name,
)
def test_a_pages_specs_commands_and_snippets_run_in_order(page, tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES, tmp_path / "examples", ignore=shutil.ignore_patterns("*_env"))
    if "```diff" in page.read_text():  # its snippets import this copy, as it is in their working directory
        shutil.copytree(ROOT / "envspec", tmp_path / "envspec")
    monkeypatch.chdir(tmp_path)
    for language, excerpt, name, code in BLOCK.findall(page.read_text()):
        if excerpt:
            program = "".join((ROOT / name).read_text().split())
            assert all("".join(line.split()) in program for line in code.splitlines()), code
        elif language == "diff":
            lines = (tmp_path / name).read_text().splitlines()
            position = 0
            for line in code.splitlines():
                if line.startswith("+"):
                    lines.insert(position, line[1:])
                    position += 1
                else:
                    position = lines.index(line[1:]) + 1
            (tmp_path / name).write_text("\n".join(lines))
        elif name:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(code)
            assert language != "yaml" or name.startswith(".") or document.validate(tmp_path / name)[0] == []
        elif language == "python":
            python(code, cwd=tmp_path)
        elif language == "sh":
            for line in (line for line in code.splitlines() if line.startswith("envspec ")):
                result = cli(*shlex.split(line, comments=True)[1:])
                assert result.exit_code == 0, (line, result.output)
        else:
            assert language == "text", f"this {language} block would not be run"


@pytest.mark.slow
def test_the_site_builds_without_a_warning_and_its_reference_has_every_public_name(tmp_path):
    site = tmp_path / "manual"
    installed = ["--old-file", ".venv/all", f"BIN={Path(sys.executable).parent}"]
    subprocess.run(["make", "manual", *installed, f"SITE={site}"], cwd=ROOT, check=True, timeout=600)
    anchors = set(re.findall(r'id="(envspec[\w.]+)"', (site / "docs/api.html").read_text()))
    names = [line.partition("(")[0] for line in (ROOT / "tests/surface.txt").read_text().splitlines()]
    exported = [name for name in names if re.fullmatch(r"envspec(\.adapters\.\w+|\.tasks)?\.\w+", name)]
    assert len(exported) > 35 and [name for name in exported if name not in anchors] == []
    assert all((site / "examples" / name).is_file() for name in ("quadruped.yaml", "rsl_rl_walk.py"))
    assert [page.name for page in site.rglob("*.html") if "```" in page.read_text()] == []


def test_the_sites_menu_has_every_page():
    listed = re.findall(r'"([\w/]+\.md)"', (ROOT / "zensical.toml").read_text())
    assert sorted(ROOT / name for name in listed) == sorted(PAGES)


def test_the_manual_names_this_version():
    assert f"This is envspec {envspec.__version__}." in (ROOT / "docs/guarantees.md").read_text()
