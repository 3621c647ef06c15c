"""`envspec fit`, on logs that plain MuJoCo has made from known values."""

import json
import os
import signal

import numpy as np
import pytest
import yaml
from helpers import TESTS, Rig, cli
from logged_robots import ARM, SPEC, TRUTH, Bench, by_label, logged

import envspec
from envspec.fitting import run
from envspec.pipeline import program_of

TERMS = yaml.safe_load(SPEC)["randomize"]


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


def with_terms(**terms):
    return json.dumps({"randomize": TERMS | terms})


def holds(parameter, value):
    return parameter["low"] <= value <= parameter["high"]


def test_it_finds_the_truth_and_writes_a_spec_that_trains_on_it(bench):
    record = bench.fit(bench.log(logged(), "a <b> ü.csv"))
    found = by_label(record)
    assert found.keys() == TRUTH.keys() and {each["status"] for each in found.values()} == {"fitted"}
    for label, truth in TRUTH.items():
        assert found[label]["value"] == pytest.approx(truth, rel=0.02) and holds(found[label], truth)
    assert record["error_after"] < 0.0015 < 0.1 < record["error_before"] and record["coverage"] > 0.95
    assert record["held_out"] == [{"log": "a <b> ü.csv", "from": 3.0}] and record["warnings"] == []

    fitted = envspec.load(bench.out)
    model = fitted.make_eval("nominal")
    model.reset(seed=0)
    assert model.get_attr("model")[0].dof_damping.tolist() == [
        found[f"damping[{name}]"]["value"] for name in ("shoulder", "elbow")
    ]
    assert all(holds(found["mass[lower]"], draw) for draw in Rig(fitted, 20).first.params["mass"].round(5))
    assert fitted.layout == envspec.load(bench.spec).layout and cli("check", bench.out).exit_code == 0

    page = (bench.folder / "fitted_fit/report.html").read_text()
    assert page.count("<img") == 2 and "a &lt;b&gt; ü.csv" in page and "<b>" not in page
    sample = json.loads((TESTS / "samples/fit_1/fit.json").read_text())
    assert sample.keys() <= record.keys() and sample["parameters"][0].keys() <= record["parameters"][0].keys()
    assert (sample["format"], sample["version"]) == (record["format"], record["version"])


def test_the_ranges_hold_the_truth_over_many_seeds_and_are_narrow(bench):
    program = program_of(envspec.load(bench.spec))
    held, widths = [], []
    for seed in range(15):
        random = np.random.default_rng(seed)
        truth = {label: value * random.uniform(0.7, 1.3) for label, value in TRUTH.items()}
        truth["actions.latency"] = 0.005 * random.integers(8)
        for each in run.fit(program, [bench.log(logged(seed, noise=0.01, truth=truth))], []).parameters:
            held.append(each.low <= truth[each.unknown.label] <= each.high)
            widths.append((each.high - each.low) / np.ptp(each.unknown.guess.range))
    assert np.mean(held) >= 0.9 and np.median(widths) < 0.1


def test_the_ranges_cover_the_scatter_between_logs_and_held_out_logs_are_not_fitted(bench):
    def log(seed, damping):
        return bench.log(logged(seed, truth=TRUTH | {"damping[shoulder]": damping}), f"{seed}.csv")

    logs = [log(0, 0.15), log(1, 0.25), log(2, 0.35), log(3, 0.49)]
    record = bench.fit(*logs, "--hold-out", logs[3])
    damping = by_label(record)["damping[shoulder]"]
    assert 0.1 < damping["low"] <= 0.15 and 0.35 <= damping["high"] < 0.4
    assert record["fitted_on"] == ["0.csv", "1.csv", "2.csv"] and record["coverage"] < 0.8
    assert "outside the band" in record["warnings"][0]


def test_what_the_logs_do_not_show_keeps_its_range_and_what_they_confuse_is_named(bench):
    grip = {"target": "geom.friction", "select": "shell", "scale": {"log_uniform": [0.5, 2]}}
    bench.write_spec(
        with_terms(grip=grip, more={"target": "joint.damping", "select": "elbow", "add": {"uniform": [0, 0.2]}})
    )
    record = bench.fit(bench.log(logged()))
    found = by_label(record)
    assert found["grip[shell]"] == {
        "path": "grip",
        "element": "shell",
        "value": 1,
        "low": 0.5,
        "high": 2,
        "status": "unseen",
    }
    assert yaml.safe_load(bench.out.read_text())["randomize"]["grip"] == {"nominal": 1, "scale": grip["scale"]}
    assert record["alike"] == [["damping[elbow]", "more[elbow]"]] and holds(found["more[elbow]"], 0)


def test_a_truth_beyond_the_range_ends_at_a_limit_and_is_said_not_to_explain_the_log(bench):
    record = bench.fit(bench.log(logged(truth=TRUTH | {"mass[lower]": 3})))
    assert by_label(record)["mass[lower]"]["status"] == "at_limit" and record["unexplained"]
    assert "No values within the ranges explain" in (bench.folder / "fitted_fit/report.html").read_text()


def test_a_log_that_is_not_explained_names_the_usual_terms_that_the_spec_lacks(bench):
    heavy_rotors = ARM.replace("<joint ", '<joint armature="0.2" ')
    result = bench.run(bench.log(logged(seconds=2, xml=heavy_rotors)))
    assert "often has wrong: joint.armature, joint.friction, body.com." in result.stderr
    assert "next: mend" in result.stdout
    assert f"next: envspec check {bench.out}" in bench.run(bench.log(logged(seconds=2))).stdout


def test_a_joint_with_the_wrong_sign_is_not_explained(bench):
    assert "elbow" in bench.fit(bench.log(logged() * [1, 1, 1, 1, -1]))["unexplained"]


def test_other_targets_and_a_filtered_actuator_are_fitted_as_training_draws_them(bench):
    xml = ARM.replace('<motor name="elbow"', '<general dyntype="filter" dynprm="0.03" name="elbow"')

    def change(model):
        model.qpos0[0] = 0.06
        model.dof_frictionloss[1] = 0.03
        model.body_ipos[1, 0] += 0.02
        model.actuator_dynprm[1, 0] = 0.05

    terms = with_terms(
        zero={"target": "joint.zero", "select": "shoulder", "add": {"uniform": [-0.1, 0.1]}},
        friction={"target": "joint.friction", "set": {"each": {"el*": {"uniform": [0, 0.1]}}}},
        com={"target": "body.com", "select": "upper", "add": {"x": {"normal": {"std": 0.02}}, "y": 0.01}},
        lag={"target": "model.actuator_dynprm", "select": "elbow", "axes": [0], "set": {"log_uniform": [0.01, 0.3]}},
    )
    bench.write_spec(terms, xml)
    found = by_label(bench.fit(bench.log(logged(seconds=8, noise=0.0002, xml=xml, change=change))))
    truth = TRUTH | {"zero[shoulder]": 0.06, "friction[elbow]": 0.03, "com[upper.x]": 0.02, "lag[elbow.0]": 0.05}
    assert found.keys() == truth.keys() and all(holds(found[label], truth[label]) for label in truth)
    params = Rig(envspec.load(bench.out), 1, "nominal").first.params
    np.testing.assert_allclose(params["com"], [[found["com[upper.x]"]["value"], 0.01]], rtol=1e-6)


def test_the_fitted_spec_keeps_the_variants_and_can_be_fitted_again(bench, tmp_path):
    damping = {"target": "joint.damping", "nominal": {"*": 0.1}, "shared": True, "set": {"uniform": [0, 0.5]}}
    changes = json.loads(
        with_terms(damping=damping, mass={"target": "body.mass", "scale": {"each": {"*er": {"uniform": [0.5, 2]}}}})
    )
    changes["eval"] = {
        "heavy": {"randomize": {"mass": {"scale": {"each": {"*er": 3}}}}},
        "s": {"sweep": {"damping": [1]}},
    }
    changes["curriculum"] = {"c": {"of": "damping", "from": 0, "level": 0}}
    changes["env"] = {"kind": "mujoco", "model": "arm.xml", "substeps": 4, "backend": "mjx"}
    bench.write_spec(json.dumps(changes))
    log = bench.log(logged(truth=TRUTH | {"damping[shoulder]": 0.08}))
    first = by_label(bench.fit(log))
    assert holds(first["damping"], 0.08)

    again = tmp_path / "else where" / "again.yml"
    assert cli("fit", bench.out, log, "--out", again).exit_code == 0
    pipeline = envspec.load(again, overrides={"env.backend": "native"})
    assert Rig(pipeline, 1, "heavy").first.params["mass"].tolist() == [[3, 3]]
    assert Rig(pipeline, 1).first.params["damping"][0, 0] == pytest.approx(first["damping"]["value"], rel=0.02)


def test_a_delay_counts_towards_the_lag(bench):
    bench.write_spec("actions: {delay: 1, latency: {uniform: [0, 0.04]}}")
    found = by_label(bench.fit(bench.log(logged(truth=TRUTH | {"actions.latency": 0.03}))))
    assert found["actions.latency"]["value"] == pytest.approx(0.01, abs=0.001)


def test_no_input_is_overwritten(bench):
    log = bench.log(logged(seconds=1))
    child = bench.log("extends: arm.yaml", "child.yaml")
    os.link(log, bench.folder / "linked.yaml")
    before = {path: path.read_bytes() for path in bench.folder.iterdir()}
    for out in ("child.yaml", "arm.yaml", "linked.yaml"):
        result = cli("fit", child, log, "--out", bench.folder / out)
        assert result.exit_code == 1 and "would overwrite" in result.stderr
    assert cli("fit", child, log, "--out", log).exit_code == 2
    assert {path: path.read_bytes() for path in bench.folder.iterdir()} == before

    (bench.folder / "fitted_fit").mkdir()
    bench.log("mine", "fitted_fit/report.html")
    assert "does not hold an earlier fit" in bench.refusal(log)


def test_ctrl_c_writes_nothing(bench, monkeypatch):
    solve = run.solve
    monkeypatch.setattr(run, "solve", lambda *a, **k: signal.raise_signal(signal.SIGTERM) or solve(*a, **k))
    result = bench.run(bench.log(logged()))
    assert result.exit_code == 128 + signal.SIGTERM and not list(bench.folder.glob("fitted*"))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ("logs: null", "add `logs`"),
        ("{randomize: {}, actions: {}}", "nothing to fit"),
        ("logs: {control: {shoulder: u_shoulder}, position: 'q_{}'}", "no column for the actuators elbow"),
        ("logs: {control: 'u_{}', position: {elbw: q}}", "did you mean 'elbow'"),
        ("logs: {control: u, position: 'q_{}'}", "would all have the column 'u'"),
        ("logs: {control: {}, position: 'q_{}'}", "pattern in quotes"),
        ("{env: {kind: gymnasium, id: Hopper-v5}, actions: {}}", "only `kind: mujoco`"),
    ],
)
def test_a_spec_that_cannot_be_fitted_is_refused(bench, changes, words):
    bench.write_spec(changes)
    assert words in bench.refusal(bench.log(logged(seconds=1)))


def test_a_free_base_is_refused_and_a_joint_without_a_column_is_named(bench):
    log = bench.log(logged(seconds=1))
    with_base = ARM.replace("<worldbody>", '<worldbody><body><freejoint/><geom size=".1"/>')
    bench.write_spec(xml=with_base.replace("</worldbody>", "</body></worldbody>"))
    assert "base is free" in bench.refusal(log)
    bench.write_spec("scene: {objects: {cube: {shape: box, size: [0.1, 0.1, 0.1]}}}")
    record = bench.fit(log)
    assert record["error_after"] < 0.005 and "not logged" in record["warnings"][-1]


def test_candidates_that_blow_up_are_passed_over_in_silence(bench, capfd, monkeypatch):
    monkeypatch.chdir(bench.folder)
    spring = {"target": "joint.stiffness", "select": "elbow", "set": {"log_uniform": [1e-4, 1e6]}}
    bench.write_spec(with_terms(spring=spring))
    assert holds(by_label(bench.fit(bench.log(logged())))["mass[lower]"], TRUTH["mass[lower]"])
    assert capfd.readouterr() == ("", "") and not (bench.folder / "MUJOCO_LOG.TXT").exists()


def test_a_joint_that_the_spec_starts_beyond_its_limits_starts_as_logged(bench):
    bench.write_spec(xml=ARM.replace('range="-150 150"', 'range="20 150"'))
    record = bench.fit(bench.log(logged(seconds=1, noise=0) + np.array([0, 0, 0, 0, 1])))
    assert "starts them as logged: elbow" in record["warnings"][-1]
    assert Rig(envspec.load(bench.out), 1, "nominal").first.obs[0, :2].tolist() == [0, 1]


def test_small_angles_in_degrees_are_named_as_a_cause(bench):
    rows = logged(seconds=2)
    rows[:, 3] *= 4 / abs(rows[:, 3]).max()
    assert "if they are in degrees" in bench.fit(bench.log(rows))["warnings"][0]


def test_the_robot_is_told_the_gains_that_it_was_logged_with_and_not_the_fitted_ones(bench):
    assert by_label(bench.fit(bench.log(logged())))["kp[shoulder]"]["value"] < 0.9
    guessed, fitted = (program_of(envspec.load(path)) for path in (bench.spec, bench.out))
    gains = [program.binding(program.training).robot.actuators[0].gains for program in (guessed, fitted)]
    assert gains[0] == gains[1] and gains[0]["kp"] > 0


def test_targets_that_are_played_as_torques_are_named_first_with_the_line_that_mends_it(bench):
    rows = logged(seconds=2)
    rows[:, 2] = rows[:, 4] + 0.01
    warning = bench.fit(bench.log(rows))["warnings"][0]
    assert "do not trust this fit. The model has motors" in warning
    assert '`scene: {servos: {drives: {select: ["elbow"], kp: KP, kd: KD}}}`' in warning


def test_missing_columns_get_the_pattern_that_fits(bench):
    bench.write_spec("logs: {control: 'u_{}_joint', position: 'q_{}'}")
    assert 'did you mean `control: "u_{}"` under `logs`?' in bench.refusal(bench.log(logged(seconds=1)))
    bench.write_spec()
    assert "no column q_elbow; log that too" in bench.refusal(bench.log("time,u_shoulder,u_elbow,q_shoulder\n0,0,0,0"))


@pytest.mark.filterwarnings("ignore:(?s).*dead-term")
def test_the_fitted_spec_passes_check_though_some_elements_do_nothing_and_the_latency_is_zero(bench):
    welded = ARM.replace("<worldbody>", '<worldbody><body name="base"><geom size=".1"/>')
    welded = welded.replace("</worldbody>", "</body></worldbody>").replace(
        '"elbow" axis', '"elbow" armature=".01" axis'
    )
    mass = {"target": "body.mass", "scale": {"uniform": [0.5, 2]}}
    bench.write_spec(with_terms(mass=mass, rotor={**mass, "target": "joint.armature"}), welded)
    truth = TRUTH | {"actions.latency": 0, "mass[lower]": 1}
    found = by_label(bench.fit(bench.log(logged(seconds=2, truth=truth, xml=welded))))
    assert found["mass[base]"]["status"] == found["rotor[shoulder]"]["status"] == "unseen"
    result = cli("check", bench.out)
    assert result.exit_code == 0, result.output


def test_only_a_limit_that_can_be_moved_is_warned_of(bench):
    truth = TRUTH | {"damping[elbow]": -0.005, "kp[shoulder]": 1.7}
    record = bench.fit(bench.log(logged(seconds=2, truth=truth)))
    assert by_label(record)["damping[elbow]"]["status"] == "at_limit"
    (warning,) = [each for each in record["warnings"] if each.startswith("At a limit")]
    assert "kp[shoulder]" in warning and "damping" not in warning


def test_all_that_cannot_be_told_apart_is_in_one_warning(bench):
    more = {"target": "joint.damping", "add": {"uniform": [0, 0.2]}}
    bench.write_spec(with_terms(more=more, stiffer=TERMS["kp"]))
    record = bench.fit(bench.log(logged(seconds=2)))
    (warning,) = [each for each in record["warnings"] if "told apart" in each]
    assert f"{len(record['alike'])} groups in all" in warning
