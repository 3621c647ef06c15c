"""The runtime and the graph compute what the training env computes, less the disturbances that a robot brings."""

import copy
import json

import numpy as np
import pytest
from arms import arm, edited, servo_targets, written
from helpers import cli, python
from numpy.testing import assert_allclose, assert_array_equal

import envspec
from envspec.layout.stored import layout_from_data, layout_to_data
from envspec.pipeline import program_of
from envspec.runtime import set_time


@pytest.mark.parametrize("backend", ["native", pytest.param("mjx", marks=pytest.mark.slow)])
def test_the_controls_are_clipped_as_mujoco_clips_them(backend):
    runtime = arm(f"actions: {{scale: 0.25, order: [b, a]}}\nenv: {{backend: {backend}}}").make_runtime()
    assert_allclose(runtime.act([6.7, 6.7]), [0.6, 1.675])
    assert_allclose(runtime.act([-6.7, 1]), [0.25, -1])


def test_a_model_that_does_not_clamp_its_controls_gets_them_whole():
    xml = edited('integrator="implicitfast"/>', 'integrator="implicitfast"><flag clampctrl="disable"/></option>')
    assert_allclose(arm("", xml).make_runtime().act([5, 5]), [5, 5])


@pytest.mark.parametrize(
    ("kwargs", "expected"), [({}, [0.6, 2]), ({"bound": 1}, [0.6, 2]), ({"gain": 0.1}, [5, 5])], ids=str
)
def test_another_envs_action_is_clipped_only_if_it_is_the_controls(kwargs, expected):
    assert_allclose(arm("", kind="gymnasium", **kwargs).make_runtime().act([5, 5]), expected)


def test_a_package_has_the_limits_and_the_fixed_settings(tmp_path):
    body = "observations: {policy: {terms: [{name: old, from: action, delay: 1}]}}"
    assert (
        cli("build", written(tmp_path / "arm.yaml", body, kind="gymnasium", bound=1), "--out", tmp_path).exit_code == 0
    )
    code = """
    import json, arm_env
    runtime = arm_env.make_runtime()
    steps = [(runtime.observe({}).tolist(), runtime.act([size, size]).tolist()) for size in (1, 2, 3)]
    print(json.dumps(steps[-1]))
    """
    assert_allclose(json.loads(python(code, cwd=tmp_path)), [[1, 1], [0.6, 2]])


def test_show_lists_the_fixed_settings(tmp_path):
    body = "observations: {policy: {terms: [{name: old, from: action, delay: 2}, {name: q, from: sensor, delay: 1}]}}"
    shown = cli("show", written(tmp_path / "arm.yaml", body), "--format", "json")
    assert json.loads(shown.stdout)["fixed"] == {"observations.policy.old.delay": 2}


@pytest.mark.parametrize("variant", ["nominal", "clean"])
def test_a_hidden_term_is_hidden_everywhere(variant):
    pipeline = arm("""
    start: {bent: {target: joint.position, add: 0.05}}
    observations: {policy: {normalize: true, terms: [{name: q, from: joint.position, dropout: 1}]}}
    eval: {clean: {observations: {policy: null}}, shown: {observations: {policy: {q: {dropout: 0}}}}}
    """)
    train = pipeline.make_train(4)
    assert_array_equal(train.reset(seed=0)[0], 0)
    assert_array_equal(pipeline.make_runtime(train.stats).observe({"q": [0.05, 0.05]}), 0)
    assert_array_equal(pipeline.make_eval(variant, stats=train.stats).reset(seed=0)[0], 0)
    assert_array_equal(pipeline.make_eval("shown", stats=train.stats).reset(seed=0)[0], 10)


def test_nominal_keeps_the_fixed_settings_in_a_compiled_family(load, kind):
    body = """
    episode: {length: 3}
    observations:
      policy: {terms: [{name: late, from: time, delay: {integers: [1, 2]}}, {name: gone, from: time, dropout: 1}]}
    """
    seen = []

    def policy(obs):
        seen.append(np.asarray(obs)[0])
        return np.zeros((len(obs), 2), np.float32)

    envspec.evaluate(load(kind, body), policy, 2, variants=["nominal"])
    assert_array_equal(seen[-3:], [[0, 0], [0, 0], [1, 0]])


@pytest.mark.parametrize(
    ("late", "expected"),
    [
        ("from: 'action[0]', delay: 1", 0.2),
        ("from: 'action[0]', delay: {integers: [2, 4]}", 0.1),
        ("from: 'action[0]', delay: {integers: [0, 4]}", 0.3),
        ("from: 'action[0]', bias: 5", 5.3),
        ("from: time, delay: 2", 1),
        ("from: signal.doubled, delay: 1", 0.4),
        ("from: group.frame, delay: 1", 20),
        ("from: command.goal, delay: 1", 200),
        ("from: signal.q, delay: 1", 30),  # the robot's sensor brings this one, as it does for the term `now`
        ("from: signal.q, delay: 3", 10),
    ],
)
def test_the_loop_keeps_a_lag_that_no_robot_can_bring(late, expected):
    runtime = arm(f"""
    commands: {{goal: {{values: {{x: 1}}}}}}
    signals: {{doubled: "2 * action[0]", q: {{from: sensor}}}}
    observations:
      frame: {{terms: [{{name: framed, from: sensor}}]}}
      critic: {{terms: [{{name: exact, from: signal.q}}, {{name: goal, from: command.goal}}]}}
      policy: {{terms: [{{name: now, from: signal.q, delay: 1}}, {{name: late, {late}}}]}}
    """).make_runtime()
    for step in range(4):
        seen = runtime.observe({"q": 10 * step, "framed": 10 * step, "goal": 100 * step})
        runtime.act([0.1 * (step + 1), 0])
    assert_allclose(seen, [30, expected], rtol=1e-6)


@pytest.mark.parametrize(
    ("now", "late", "expected"),
    [
        ("from: joint.position, select: elbow", "from: joint.position, select: elbow", 10),
        ("from: signal.q", "from: joint.position, select: elbow", 10),
        ("from: signal.q", "from: signal.same", 10),
        ("from: joint.position, select: shoulder", "from: joint.position, select: elbow", 30),
    ],
)
def test_the_loop_delays_a_later_copy_of_a_sensor_under_any_name(now, late, expected):
    runtime = arm(f"""
    signals: {{q: {{from: joint.position, select: elbow}}, same: {{from: joint.position, select: elbow}}}}
    observations: {{policy: {{terms: [{{name: now, {now}}}, {{name: late, {late}, delay: 2}}]}}}}
    """).make_runtime()
    names = ["q" if "signal" in now else "now", "same" if "signal" in late else "late"]
    for step in range(4):
        seen = runtime.observe(dict.fromkeys(names, 10 * step))
    assert_allclose(seen, [30, expected])


def test_the_clock_goes_on_where_a_float32_would_stop():
    runtime = arm(
        "signals: {wave: sin(time)}\nobservations: {policy: {terms: [{name: w, from: signal.wave}]}}"
    ).make_runtime()
    set_time(runtime, 2**24 - 1)
    assert_allclose([runtime.observe({})[0] for _ in range(5)], np.sin(2**24 - 1 + np.arange(5)), atol=1e-6)


def test_groups_that_need_one_signal_with_two_delays_are_refused():
    pipeline = arm("""
    signals: {q: {from: sensor}}
    observations:
      policy: {terms: [{name: now, from: signal.q}]}
      past: {terms: [{name: late, from: signal.q, delay: 2}]}
    """)
    stored = layout_from_data(json.loads(json.dumps(layout_to_data(pipeline.layout))))
    with pytest.raises(envspec.EnvspecError, match=r"let past read `group\.policy`"):
        envspec.Runtime(stored, groups=["past", "policy"])
    assert pipeline.make_runtime(groups=["past"]).observe({"q": 1}) == 1


def test_a_command_that_is_written_unsorted_is_no_input_without_an_order():
    body = """
    commands: {goal: {values: {y: 1, x: 2}%s}}
    observations: {policy: {terms: [{name: goal, from: command.goal}]}, blind: {terms: [{name: t, from: time}]}}
    """
    pipeline = arm(body % "")
    with pytest.raises(envspec.EnvspecError, match=r"add `order: \[x, y\]`"):
        pipeline.make_runtime()
    stored = layout_from_data(json.loads(json.dumps(layout_to_data(pipeline.layout))))
    with pytest.raises(envspec.EnvspecError, match="written as y, x"):
        envspec.Runtime(stored)
    assert pipeline.make_runtime(groups=["blind"]).observe({}) == 0
    assert_array_equal(arm(body % ", order: [y, x]").make_runtime().observe({"goal": [1, 2]}), [1, 2])


SIGNALS = {
    "q": {"from": "joint.position", "offset": 0.1, "scale": 2},
    "rate": "q - previous(q)",
    "total": "0.9 * previous(total) + q[0] * goal.x",
    "jerk": "action - previous(action)",
    "clock": "[sin(time), cos(time * dt)]",
}
SENSED = ["joint.position", "joint.velocity", "signal.q", "signal.rate", "signal.total"]
KEPT = ["action", "action[1:]", "time", "signal.jerk", "signal.clock", "command.goal"]


def random_specs(seed):
    """The sections of a spec, and those of its twin, which has none of the disturbances that a robot brings."""
    rng = np.random.default_rng(seed)

    def some(**options):
        return {key: value for key, value in options.items() if rng.random() < 0.5}

    sensor_lag = int(rng.integers(3))

    def group(prefix, sources):
        terms = []
        twins = []
        for index in range(rng.integers(1, 5)):
            source = str(rng.choice(sources))
            term = {"name": f"{prefix}{index}", "from": source} | some(offset=0.2, scale=-3, clip=[-1, 1.5])
            disturbances = some(noise={"normal": {"std": 0.1}}, bias={"uniform": [-0.1, 0.1]}, dropout=0.3)
            if source in SENSED:
                disturbances["delay"] = sensor_lag
            else:
                term |= some(delay=int(rng.integers(1, 4)))
            if rng.random() < 0.2:
                term["dropout"] = 1
            terms.append(disturbances | term)
            twins.append(term)
        settings = some(normalize=True, history={"length": 3, "order": str(rng.choice(["frame", "term"]))})
        return settings | {"terms": terms}, settings | {"terms": twins}

    frame, frame_twin = group("f", SENSED + KEPT)
    policy, policy_twin = group("p", [*SENSED, *KEPT, "group.frame", "group.frame"])
    clip = [[-0.3, 1], "ctrlrange"][rng.integers(2)]
    actions = some(range=[-2, 1.5], scale=[0.25, -2], offset=[0.1, 0.3], order=["b", "a"], clip=clip)
    goal = {"terms": [{"name": "goal", "from": "command.goal"}]}
    twin = {
        "start": {"bent": {"target": "joint.position", "add": {"uniform": [-0.5, 0.5]}}},
        "commands": {"goal": {"values": {"x": {"uniform": [-1, 1]}, "y": {"uniform": [2, 3]}}, "every": 3}},
        "signals": SIGNALS,
        "env": {"reward": {"steady": "-abs(total)"}},
        "observations": {"frame": frame_twin, "policy": policy_twin, "truth": goal},
        "actions": actions,
    }
    spec = copy.deepcopy(twin)
    spec["observations"] |= {"frame": frame, "policy": policy}
    spec["actions"] |= some(noise={"normal": {"std": 0.1}}, bias=0.1, delay=1, latency=0.01)
    return spec, twin


def assert_equals_training(seed, make_robot):
    """`make_robot` gives a function from the sensors and an action to the observation and the control, and a reset."""
    sections, twin = random_specs(seed)
    pipeline = arm(sections)
    rng = np.random.default_rng(seed)
    train = arm(twin).make_train(8)
    train.reset(seed=0)
    for _ in range(5):
        train.step(rng.normal(size=(8, 2)))
    stats = train.stats
    envs = [arm(twin).make_eval(stats=stats), pipeline.make_eval("nominal", stats=stats)]
    step, reset = make_robot(pipeline, stats)
    terms = [term for name in ("frame", "policy") for term in sections["observations"][name]["terms"]]
    for episode in range(2):
        reset()
        obs, nominal = (env.reset(seed=episode)[0] for env in envs)
        for _ in range(7):
            data = envs[0].get_attr("data")[0]
            values = {"joint.position": data.qpos, "joint.velocity": data.qvel}
            sensors = {term["name"]: values[term["from"]] for term in terms if term["from"] in values}
            action = rng.normal(0, 3, (1, 2)).astype(np.float32)
            seen, control = step(sensors | {"q": data.qpos, "goal": obs["truth"][0]}, action[0])
            assert_allclose(seen, obs["policy"][0], rtol=1e-4, atol=1e-4, err_msg=json.dumps(sections))
            assert_allclose(nominal["policy"], obs["policy"], rtol=1e-6, atol=1e-6)
            obs, nominal = (env.step(action)[0] for env in envs)
            assert_allclose(control, servo_targets(envs[0].get_attr("data")[0]), atol=1e-5)


def with_runtime(pipeline, stats):
    runtime = pipeline.make_runtime(stats)
    known = repr(runtime).partition(" from ")[2]

    def step(sensors, action):
        return runtime.observe({name: each for name, each in sensors.items() if name in known}), runtime.act(action)

    return step, runtime.reset


def with_graph(pipeline, stats):
    """Its network plays the action that it finds in its carry, and leaves there what it has seen."""
    from graphs import Robot

    from envspec.control_loop import ControlLoop
    from envspec.export.loop import build_graph
    from envspec.export.network import Network
    from envspec.stats.statistics import frozen_stats

    def add_to(graph, inputs):
        action = graph.node("Slice", inputs.carry, [0], [2], [1])
        return [action, graph.node("Concat", action, inputs.groups["policy"], axis=1)]

    layout = program_of(pipeline).layout_for_robot
    (width,) = layout.group("policy").shape
    model = build_graph("arm", ControlLoop(layout), frozen_stats(layout, stats), Network(["policy"], add_to, 2 + width))
    robot = Robot(model.SerializeToString())

    def step(sensors, action):
        robot.memory[0, -width - 2 : -width] = action
        outputs = robot.step({name: [each] for name, each in sensors.items() if f"obs.{name}" in robot.shapes})
        return robot.memory[0, -width:], outputs["control"][0]

    return step, lambda: robot.memory.fill(0)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(30))
def test_the_runtime_of_a_random_spec_equals_its_training_env(seed):
    assert_equals_training(seed, with_runtime)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(30, 38))
def test_the_graph_of_a_random_spec_equals_its_training_env(seed):
    assert_equals_training(seed, with_graph)
