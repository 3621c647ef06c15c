"""`envspec fit` on a double pendulum: against `mujoco.sysid`, and on logs of ten times the length. Times are CPU's.

Both are judged in plain MuJoCo, open loop on the last two logs, which neither has seen. The logs are made here, unless
a folder is named that has pendulum.xml and CSV files with the columns of `LOGS`, as those of DFKI's rig do.
`mujoco.sysid` needs `pip install "mujoco[sysid]"`.
"""

import logging
import sys
import tempfile
import time
import tracemalloc
from contextlib import redirect_stdout
from pathlib import Path
from unittest import mock

import mujoco
import numpy as np
from mujoco import rollout, sysid
from timing import load

from envspec.fitting import run, solver
from envspec.pipeline import program_of

MODEL = """<mujoco><option timestep="0.002" integrator="implicitfast"/><worldbody>
<body name="upper"><joint name="shoulder" axis="0 1 0"/>
<inertial pos="0 0 -.25" mass=".8" diaginertia=".003 .003 .003"/>
<body name="lower" pos="0 0 -.25"><joint name="elbow" axis="0 1 0"/>
<inertial pos="0 0 -.25" mass=".4" diaginertia=".003 .003 .003"/></body></body></worldbody>
<actuator><motor joint="shoulder"/><motor joint="elbow"/></actuator></mujoco>"""
JOINTS = ("shoulder", "elbow")
LOGS = {
    "control": {"shoulder": "tau_con1", "elbow": "tau_con2"},
    "position": {"shoulder": "pos_meas1", "elbow": "pos_meas2"},
}
COLUMNS = ["time", *LOGS["control"].values(), *LOGS["position"].values()]
TERMS = {  # in the order of their names, as a fit's parameters are
    "armature": {"target": "joint.armature", "set": {"uniform": [0, 0.03]}},
    "damping": {"target": "joint.damping", "set": {"uniform": [0, 0.1]}},
    "friction": {"target": "joint.friction", "set": {"uniform": [0, 0.4]}},
    "mass": {"target": "body.mass", "inertia": "fixed", "set": {"uniform": [0.1, 1.5]}},
    "reach": {"target": "body.com", "select": "lower", "axes": ["z"], "add": {"uniform": [-0.1, 0.2]}},
}
TRUTH = [0.004, 0.008, 0.01, 0.004, 0.12, 0.1, 0.5, 0.65, 0.02, 0.006]  # and last the latency
TIMESTEP = 0.002
WINDOW = 250  # physics steps


def put(spec, values, own_reach):
    for index, name in enumerate(JOINTS):
        joint = spec.joint(name)
        joint.armature, joint.damping[0], joint.frictionloss = values[index:6:2]
    spec.body("upper").mass, spec.body("lower").mass = values[6:8]
    spec.body("lower").ipos[2] = own_reach + values[8]


def sent(log, times):
    return log[np.maximum(np.searchsorted(log[:, 0], times + 1e-9) - 1, 0), 1:3]


def played(xml, values, log):
    """The positions at the log's times, from rest at its first. The latency is rounded, as in training."""
    spec = mujoco.MjSpec.from_file(str(xml))
    put(spec, values, spec.body("lower").ipos[2])
    model = spec.compile()
    times = np.arange(0, log[-1, 0] + TIMESTEP, TIMESTEP)
    controls = sent(log, times - round(values[9] / TIMESTEP) * TIMESTEP)
    states, _ = rollout.rollout(model, mujoco.MjData(model), np.r_[0, log[0, 3:], 0, 0], controls)
    path = np.vstack([log[0, 3:], states[0, :-1, 1:3]])
    return np.column_stack([np.interp(log[:, 0], times, joint) for joint in path.T])


def error(xml, values, logs):
    squares = [(played(xml, values, log) - log[:, 3:])[log[:, 0] <= 9.5] ** 2 for log in logs]
    return 1000 * np.sqrt(np.concatenate(squares).mean())


def write_logs(folder, seconds, count):
    folder.mkdir()
    (folder / "pendulum.xml").write_text(MODEL)
    times = np.arange(0, seconds, TIMESTEP)
    for seed in range(count):
        random = np.random.default_rng(seed)
        torques = np.sin(times[:, None, None] * random.uniform(2, 16, (2, 3))).sum(axis=2) * [0.4, 0.2]
        log = np.column_stack([times, torques, 0 * torques])
        log[:, 3:] = played(folder / "pendulum.xml", TRUTH, log) + random.normal(0, 0.0005, torques.shape)
        np.savetxt(folder / f"{seed}.csv", log, "%.6f", ",", header=",".join(COLUMNS))
    return folder


def read(path):
    table = np.genfromtxt(path, delimiter=",", names=True)
    return np.column_stack([table[name] for name in COLUMNS])


def ours(folder, held_out):
    """List the values after each step, with the time. The last is for all of it, with the ranges and the band."""
    steps = []
    stepped = solver._stepped

    def watched(shooter, *others):
        solution = stepped(shooter, *others)
        steps.append((shooter.unknowns.values(solution.shares[None])[0], time.process_time() - began))
        return solution

    began = time.process_time()
    env = {"kind": "mujoco", "model": str(folder / "pendulum.xml"), "substeps": 5}
    spec = {"env": env, "logs": LOGS, "randomize": TERMS, "actions": {"latency": {"uniform": [0, 0.03]}}}
    paths = sorted(folder.glob("*.csv"))
    fitted_on = paths[: len(paths) - held_out]
    with mock.patch.object(solver, "_stepped", watched):
        parameters = run.fit(program_of(load(spec)), fitted_on, paths[len(fitted_on) :]).parameters
    return parameters, [*steps, ([each.value for each in parameters], time.process_time() - began)]


def theirs(xml, logs, parameters):
    """List the values after each step, with the time. It has no latency, and is stuck unless the logs are cut."""
    spec = mujoco.MjSpec.from_file(str(xml))
    model = spec.compile()
    own_reach = spec.body("lower").ipos[2]
    times = TIMESTEP * np.arange(WINDOW + 1)
    signals = [(f"{name}_qpos", sysid.SignalType.MjStateQPos) for name in JOINTS]
    starts, controls, seen = [], [], []
    for log in logs:
        for first in np.arange(0.1, log[-1, 0] - times[-1], times[-1]):
            near = log[np.abs(log[:, 0] - first) < 0.03]
            starts.append(sysid.create_initial_state(model, *np.polyfit(near[:, 0] - first, near[:, 3:], 2)[:0:-1]))
            controls.append(sysid.TimeSeries(times, sent(log, first + times)))
            positions = np.column_stack([np.interp(first + times[5::5], log[:, 0], joint) for joint in log[:, 3:].T])
            seen.append(sysid.TimeSeries.from_names(times[5::5], positions, model, signals))
    names = list(map(str, range(len(seen))))
    sequences = sysid.ModelSequences("rig", spec, names, starts, controls, seen, allow_missing_sensors=True)

    low, high = np.transpose([each.unknown.guess.range for each in parameters[:-1]])
    guess = np.maximum([each.unknown.nominal for each in parameters[:-1]], low + (high - low) / 100)
    unknowns = sysid.ParameterDict()
    unknowns.add(sysid.Parameter("all", guess, low, high, modifier=lambda spec, p: put(spec, p.value, own_reach)))
    residuals = sysid.build_residual_fn(models_sequences=[sequences], n_threads=1)
    steps = []

    def watched(values, *others, **options):
        result = residuals(values, *others, **options)
        if np.size(values) == len(low):  # and not the many candidates of a Jacobian
            steps.append((np.append(values, 0), time.process_time() - began))
        return result

    began = time.process_time()
    with redirect_stdout(None):
        sysid.optimize(unknowns, watched, verbose=False, max_iters=10)
    return steps


def compare(folder):
    xml = folder / "pendulum.xml"
    logs = [read(path) for path in sorted(folder.glob("*.csv"))]
    parameters, our_steps = ours(folder, held_out=2)
    print(f"the guess: {error(xml, [each.unknown.nominal for each in parameters], logs[-2:]):.1f} mrad")
    print(f"the fit without its latency: {error(xml, [*our_steps[-1][0][:-1], 0], logs[-2:]):.1f} mrad")
    both = {"envspec fit": our_steps, "mujoco.sysid": theirs(xml, logs[:-2], parameters)}
    judged = {name: [(error(xml, values, logs[-2:]), taken) for values, taken in each] for name, each in both.items()}
    same = 1.1 * max(steps[-1][0] for steps in judged.values())
    for name, steps in judged.items():
        last, total = steps[-1]
        first = next(taken for found, taken in steps if found <= same)
        print(f"{name}: under {same:.1f} mrad after {first:.1f} s; ends at {last:.1f} after {total:.1f} s")


def growth(scratch):
    for seconds in (20, 200):
        folder = write_logs(scratch / str(seconds), seconds, 1)
        _, taken = ours(folder, held_out=0)[1][-1]
        tracemalloc.start()
        ours(folder, held_out=0)
        print(f"a log of {seconds:3} s: {taken:5.1f} s, and at most {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
        tracemalloc.stop()


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # sysid warns of each window that the model has no sensors
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[1:]:
            compare(Path(sys.argv[1]).absolute())
        else:
            compare(write_logs(Path(scratch, "logs"), 10, 7))
            growth(Path(scratch))
