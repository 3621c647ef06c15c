"""`init` on envs that need more than a name: odd observations, limits of their own, arguments and backends."""

import pytest
from helpers import cli

import envspec
from envspec.frontend import document


@pytest.fixture
def starter(tmp_path):
    return tmp_path / "starter.yaml"


@pytest.mark.slow
def test_a_minigrid_starter_reads_the_supported_keys_and_keeps_the_envs_own_limit(starter):
    assert cli("init", "gymnasium", "minigrid:MiniGrid-Empty-5x5-v0", "--out", starter).exit_code == 0
    spec = document.read(starter).spec
    assert [term.source for term in spec.observations["policy"].terms] == ["obs.direction", "obs.image"]
    assert (spec.episode.length, "Left out: obs.mission" in starter.read_text()) == (None, True)
    assert cli("build", starter).exit_code == 0
    assert envspec.check(starter)
    assert envspec.evaluate(envspec.load(starter), lambda obs: [0], 1)["default"].episodes.lengths.tolist() == [100]


def test_a_length_that_init_makes_up_is_marked_as_a_guess(starter):
    cli("init", "gymnasium", "tool_envs:Counter", "--out", starter)
    assert "length: 1000  # a guess" in starter.read_text()


def test_the_numbers_that_an_env_keeps_on_its_class_are_listed_and_suggested(starter):
    cli("init", "gymnasium", "Acrobot-v1", "--out", starter)
    assert "LINK_COM_POS_1" in starter.read_text()
    result = cli("build", starter, "--set", "randomize.link_mass_1.target=attr.LINK_MOY")
    assert "did you mean 'LINK_MOI'" in result.stderr


def test_an_env_of_which_nothing_can_be_read_gets_no_starter(starter):
    result = cli("init", "gymnasium", "tool_envs:Talker", "--out", starter)
    assert (result.exit_code, "obs is a Text space" in result.stderr, starter.exists()) == (1, True, False)


def test_kwargs_reach_the_env_and_the_starter(starter):
    assert "--kwarg KEY=YAML" in cli("init", "gymnasium", "tool_envs:Needy", "--out", starter).stderr
    given = ["n=3", "a=1e-8", "b='1e-3'", "c={x: [.inf, null, 'no']}", "d=a=b", "e=", 'f="é\\n😀\\x7f # x"', "<<=1"]
    flags = [part for text in given for part in ("--kwarg", text)]
    assert cli("init", "gymnasium", "tool_envs:Needy", "--out", starter, *flags).exit_code == 0
    assert cli("validate", starter, "--strict").exit_code == 0
    assert envspec.load(starter).make_train().get_attr("kwargs") == (
        {
            "n": 3,
            "a": 1e-8,
            "b": "1e-3",
            "c": {"x": [float("inf"), None, "no"]},
            "d": "a=b",
            "e": None,
            "f": "é\n😀\x7f # x",
            "<<": 1,
        },
    )


@pytest.mark.parametrize("given", [["n"], ["=1"], ["n=[1"], ["n=.nan"], ["n=1", "n=2"]])
def test_a_malformed_kwarg_is_wrong_usage(starter, given):
    flags = [part for text in given for part in ("--kwarg", text)]
    result = cli("init", "gymnasium", "tool_envs:Needy", "--out", starter, *flags)
    assert (result.exit_code, "Invalid value for --kwarg" in result.stderr, starter.exists()) == (2, True, False)


@pytest.mark.slow
def test_a_brax_env_without_mjx_gets_its_own_backend(starter):
    assert cli("init", "brax", "swimmer", "--out", starter).exit_code == 0
    assert document.read(starter).spec.env.kwargs == {"backend": "generalized"}
    assert cli("build", starter).exit_code == 0
