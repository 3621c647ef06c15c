"""The packages have no circle, and no test leans on another."""

import graphlib
import re

import grimp
from helpers import TESTS


def test_the_packages_have_no_circle_even_in_their_annotations():
    graph = grimp.build_graph("envspec", exclude_type_checking_imports=False, cache_dir=None)
    packages = graph.find_children("envspec")
    for package in packages:
        graph.squash_module(package)
    imports = {name: graph.find_modules_directly_imported_by(name) - {name} for name in graph.modules}
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("envspec.stages") < order.index("envspec.sections") < order.index("envspec.compiler")


def test_helpers_are_in_one_folder_and_no_test_imports_another():
    files = [path for path in TESTS.rglob("*.py") if not {"samples", "garage"} & set(path.parts)]
    loose = [path.name for path in files if path.parent.name != "support" and not path.name.startswith("test_")]
    assert sorted(loose) == ["conftest.py", "in_browser.py", "rendering.py", "report_in_browser.py"]
    assert [path.name for path in files if re.search(r"\b(from|import) [\w., ]*\btest_", path.read_text())] == []
