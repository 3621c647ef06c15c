"""`check` says that nothing reads a command's value only where that is so."""

import pytest
from bare_models import observing, task

from envspec.checks.suite import run_checks

PICK_AND_PLACE = """
env: {reward: {near: -abs(x - target)}}
episode: {length: 5}
commands: {goal: {values: {pick: {uniform: [1, 2]}, place: {uniform: [3, 4]}, spare: {uniform: [0, 1]}}, rare: RARE}}
signals: {x: {from: joint.position, select: x}, picked: x > 99, target: "where(picked, goal.place, goal.pick)"}
""" + observing("signal.target")


@pytest.mark.parametrize(("rare", "status"), [("false", "fail"), ("true", "acknowledged")])
def test_a_value_that_acts_only_in_rare_states_has_no_effect_seen_and_an_unread_one_is_dead(rare, status):
    verdicts = {each.subject: each for each in run_checks(task(PICK_AND_PLACE.replace("RARE", rare)), 0)}
    pick, place, spare = (verdicts[f"commands.goal.values.{name}"] for name in ("pick", "place", "spare"))
    assert (pick.status, place.status, spare.status) == ("pass", status, "fail")
    assert place.message.startswith("no effect seen") and "nothing reads it" not in str(place)
    assert ("`rare: true`" in place.hint) == (status == "fail")
    assert "nothing reads it" in spare.message
