"""`validate` runs without Pydantic's plugins, through a private name."""

from helpers import EXAMPLES, python


def test_validate_runs_no_plugin_and_pydantic_still_finds_the_rest_of_its_module(tmp_path):
    (tmp_path / "loud.py").write_text("print('the plugin was loaded'); raise ImportError")
    (tmp_path / "loud-1.dist-info").mkdir()
    (tmp_path / "loud-1.dist-info/METADATA").write_text("Name: loud\nVersion: 1")
    (tmp_path / "loud-1.dist-info/entry_points.txt").write_text("[pydantic]\nloud = loud:plugin")
    code = """
    import contextlib, sys
    from envspec.cli import main
    with contextlib.suppress(SystemExit):
        main()
    print("importlib.metadata" in sys.modules)
    from pydantic.plugin._loader import PYDANTIC_ENTRY_POINT_GROUP
    from pydantic.plugin._loader import get_plugins
    get_plugins()
    """
    printed = python(code, "validate", EXAMPLES / "cartpole.yaml", PYTHONPATH=str(tmp_path))
    assert printed.splitlines() == ["1 spec, 0 errors, 0 warnings", "False", "the plugin was loaded"]
