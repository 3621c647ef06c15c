"""A variant is judged only near its changes. That must give what judging all of its terms as a training does."""

import random

import numpy as np
import pytest

import envspec
from envspec.pipeline import program_of
from envspec.sections.randomize.binding import BoundRandomize

LINKS = 6
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def chain(tmp_path):
    link = '<body name="b{0}" pos="0 0 1"><joint name="j{0}" range="-1 1" damping="1"/><geom size="0.1"/>'
    bodies = "".join(map(link.format, range(LINKS))) + "</body>" * LINKS
    motor = '<actuator><motor joint="j0"/></actuator>'
    model = tmp_path / "chain.xml"
    model.write_text(f'<mujoco><compiler angle="radian"/><worldbody>{bodies}</worldbody>{motor}</mujoco>')
    return {"version": 1, "name": "chain", "env": {"kind": "mujoco", "model": str(model), "reward": {"alive": 1}}}


def random_term(rng, low, high):
    term = {"target": "joint.damping", "select": [f"j{index}" for index in rng.sample(range(LINKS), rng.randint(1, 2))]}
    return term | {rng.choice(["scale", "add"]): {"uniform": sorted(rng.uniform(low, high) for _ in range(2))}}


def ends_by_hand(terms):
    """The lowest and the highest damping of each joint: all scales of the nominal 1, and then all adds."""
    ends = np.ones((LINKS, 2))
    for operation in ("scale", "add"):
        for term in (term for term in terms.values() if operation in term):
            for joint in (int(name[1:]) for name in term["select"]):
                drawn = term[operation]["uniform"]
                products = np.outer(ends[joint], drawn)
                ends[joint] = (products.min(), products.max()) if operation == "scale" else ends[joint] + drawn
    return ends


@pytest.mark.parametrize("seed", range(40))
def test_a_variants_ranges_and_refusals_are_those_of_all_its_terms(chain, seed):
    rng = random.Random(seed)
    trained = {f"t{index}": random_term(rng, 0.5, 2) for index in range(5)}
    operation = "scale" if "scale" in trained["t0"] else "add"
    change = {operation: {"uniform": [-1.5 if operation == "add" else 0.1, 3]}}
    added = (
        random_term(rng, 0.1, 1)
        if seed % 2
        else {"target": "joint.damping", "select": ["j1"], "add": {"uniform": [-2, 0]}}
    )
    spec = chain | {"randomize": trained, "eval": {"v": {"randomize": {"t0": change, "t1": None, "new": added}}}}
    merged = trained | {"t0": trained["t0"] | change, "new": added}
    del merged["t1"]
    expected = ends_by_hand(merged)

    if expected.min() < 0:
        with pytest.raises(envspec.SpecError, match="must stay non-negative"):
            envspec.load(spec)
        return
    program = program_of(envspec.load(spec))
    randomize = program.binding(program.training).section(BoundRandomize)
    for variant, terms in ((program.variant("v"), merged), (program.training, trained)):
        np.testing.assert_allclose(np.transpose(randomize.final_range(variant, "dof_damping")), ends_by_hand(terms))


def test_a_variant_that_moves_one_end_of_a_range_is_judged_with_the_term_on_the_other(chain):
    end = {"target": "model.jnt_range", "select": "j2"}
    terms = {"low": end | {"axes": [0], "add": 0.9}, "high": end | {"axes": [1], "add": -0.5}}
    envspec.load(chain | {"randomize": terms})
    with pytest.raises(envspec.SpecError, match="must stay in order"):
        envspec.load(chain | {"randomize": terms, "eval": {"v": {"randomize": {"high": {"add": -1.5}}}}})
