"""Tasks on a bare model: against the same task by hand, the gymnasium kind, EnvPool if it is installed, and MJX.

All but EnvPool draw new masses and a new start for each episode. Arguments pick from hopper, ant, go1, scaling.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import gymnasium
import mujoco
import numpy as np
from host_engine import started, stepping
from mujoco.batch import Batch
from timing import ROOT, load, print_rates, ratio, take_turns

import envspec

LANES = 256
MASSES = {"mass": {"target": "body.mass", "scale": {"uniform": [0.8, 1.2]}}}
RNG = np.random.default_rng(0)


class ByHand:
    """What all the hand-written tasks share. They have no statistics, metrics, infos or care for a NaN."""

    stage = mujoco.mjtStage.mjSTAGE_NONE.value

    def __init__(self, model, substeps):
        self.model, self.substeps, self.batch = model, substeps, Batch(model, LANES)
        self.qpos, self.qvel, self.steps = self.batch.qpos, self.batch.qvel, np.zeros(LANES, int)
        self.last_action = np.zeros((LANES, model.nu))
        self.restart(np.arange(LANES))

    def restart(self, lanes):
        factor = RNG.uniform(0.8, 1.2, (len(lanes), self.model.nbody))
        self.batch.expand("body_mass")[lanes] = self.model.body_mass * factor
        self.batch.expand("body_inertia")[lanes] = self.model.body_inertia * factor[..., None]
        self.batch.set_const(lanes)
        self.batch.reset(lanes, mujoco.mj_name2id(self.model, mujoco.mjtObj.mjOBJ_KEY, "home"), 0)
        self.steps[lanes] = self.last_action[lanes] = 0
        self.disturb_start(lanes)

    def step(self, action):
        before = self.qpos[:, 0].copy()
        self.batch.ctrl = self.controls(action)
        self.batch.step(nstep=self.substeps, stage=self.stage)
        reward, done = self.judge(action, (self.qpos[:, 0] - before) / (self.substeps * self.model.opt.timestep))
        self.last_action[:], self.steps = action, self.steps + 1
        if len(ended := np.flatnonzero(done | (self.steps == 1000))):
            self.restart(ended)
        return self.observe().astype(np.float32), reward, done

    def controls(self, action):
        return action

    def observe(self):
        return np.hstack([self.qpos[:, 1:], self.qvel])


class Hopper(ByHand):
    def disturb_start(self, lanes):
        self.qpos[lanes] += RNG.uniform(-0.005, 0.005, (len(lanes), 6))

    def judge(self, action, speed):
        return speed + 1 - 0.001 * (action**2).sum(1), (self.qpos[:, 1] < 0.7) | (abs(self.qpos[:, 2]) > 0.2)


class Ant(ByHand):
    def disturb_start(self, lanes):
        self.qpos[lanes] += RNG.uniform(-0.1, 0.1, (len(lanes), 15))

    def judge(self, action, speed):
        return speed + 1 - 0.5 * (action**2).sum(1), abs(self.qpos[:, 2] - 0.6) > 0.4


class Go1(ByHand):
    """The rewards and the policy's observation of go1_task.yaml."""

    twist = np.zeros((LANES, 3))
    stage = mujoco.mjtStage.mjSTAGE_VEL.value  # so that the trunk's frame and velocity are current

    def disturb_start(self, lanes):
        self.qpos[lanes, 7:] += RNG.uniform(-0.1, 0.1, (len(lanes), 12))
        self.twist[lanes] = RNG.uniform(-1, 1, (len(lanes), 3))
        self.batch.forward(lanes)

    def controls(self, action):
        return self.model.key("home").ctrl + 0.25 * action

    def sensed(self):
        turn, motion, origin, centre = (self.batch.bind(name)[:, 1] for name in ("xmat", "cvel", "xpos", "subtree_com"))
        turn, world = turn.reshape(-1, 3, 3), motion[:, 3:] + np.cross(motion[:, :3], origin - centre)
        pose = self.qpos[:, 7:] - self.model.key("home").qpos[7:]
        return (world[:, None] @ turn)[:, 0], (motion[:, None, :3] @ turn)[:, 0], -turn[:, 2], pose

    def judge(self, action, speed):
        velocity, spin, down, pose = self.sensed()
        errors = ((velocity - self.twist)[:, :2] ** 2).sum(1), (spin - self.twist)[:, 2] ** 2, (pose**2).sum(1) / 4
        costs = down[:, :2], velocity[:, 2:], spin[:, :2], action - self.last_action, self.batch.bind("qfrc_actuator")
        reward = np.exp(-4 * np.stack(errors, 1)) @ [1.5, 0.75, 0.3]
        reward -= np.stack([(cost**2).sum(1) for cost in costs], 1) @ [2.5, 1, 0.05, 0.01, 2e-4]
        return 0.02 * reward.clip(0), (down[:, 2] > -0.5) | (self.qpos[:, 2] < 0.12)

    def observe(self):
        true = np.hstack([*self.sensed(), self.qvel[:, 6:], self.last_action, self.twist])
        return true + RNG.uniform(-0.05, 0.05, true.shape)


def random_actions(width, lanes=LANES):
    return RNG.uniform(-1, 1, (200, lanes, width)).astype(np.float32)


def compare(title, steps, width, targets):
    contenders = {name: stepping(step, random_actions(width), 5) for name, step in steps.items()}
    for _ in range(10):  # until episodes end at their usual rate
        for work in contenders.values():
            work()
    rates = take_turns(contenders, turns=9, slices=6)
    print_rates(f"{title}, {LANES} lanes", rates, "by hand")
    for name, reference in (pair for pair in targets if pair[1] in rates):
        print(f"  {name} against {reference}: {ratio(rates, name, reference)}", flush=True)


def on_envpool(name, model, substeps, options):
    """Its own copy of the model must have the same settings. `options` turn off the contact forces, which cost time."""
    import envpool

    pool = envpool.make_gymnasium(f"{name}-v5", num_envs=LANES, post_constraint=False, **options)
    own = mujoco.MjModel.from_xml_path(f"{pool.config['base_path']}/mujoco/assets_gym/{name.lower()}_envpool.xml")
    assert own.opt == model.opt and pool.config["frame_skip"] == substeps
    step = started(pool)
    return lambda action: step(action.astype(float))


def gymnasium_task(name, by_hand, substeps, kwargs, envpool_options):
    task = envspec.load(ROOT / f"examples/{name.lower()}_task.yaml", {"randomize": MASSES}).make_train(LANES)
    wrapped = load({"env": {"kind": "gymnasium", "id": f"{name}-v5", "kwargs": kwargs}, "randomize": MASSES})
    model = gymnasium.make(f"{name}-v5").unwrapped.model
    steps = {
        "by hand": by_hand(model, substeps).step,
        "native": started(task),
        "gymnasium kind": started(wrapped.make_train(LANES)),
    }
    try:
        steps["EnvPool"] = on_envpool(name, model, substeps, envpool_options)
    except ImportError:
        print("\nEnvPool is not installed")
    compare(name, steps, model.nu, [("native", "EnvPool"), ("by hand", "EnvPool"), ("native", "gymnasium kind")])


def go1_spec(folder):
    """The model goes into a file, so that loading it imports neither Playground nor JAX."""
    sys.path.append(str(ROOT / "tests/support"))
    from jax_envs import go1

    mujoco.mj_saveModel(go1().mj_model, str(folder / "go1.mjb"))
    spec = {"extends": str(ROOT / "benchmarks/go1_task.yaml"), "env": {"model": "go1.mjb"}, "randomize": MASSES}
    (path := folder / "go1.json").write_text(json.dumps(spec))
    return path


FIRST_STEP = """
import sys, time, numpy, envspec
began = time.perf_counter()
env, actions = envspec.load(sys.argv[1], {"env.backend": sys.argv[2]}).make_train(256), numpy.zeros((256, 12), "f")
if sys.argv[2] == "native":
    env.reset(seed=0), env.step(actions)
else:
    import jax
    jax.block_until_ready(env.step(env.reset(jax.random.key(0)), actions))
print(time.perf_counter() - began)
"""


def in_new_process(code, *arguments):
    return float(subprocess.check_output([sys.executable, "-c", code, *map(str, arguments)], text=True).split()[-1])


def go1_task(path):
    import jax

    on_mjx = envspec.load(path, {"env.backend": "mjx"}).make_train(LANES)
    states = [on_mjx.reset(jax.random.key(0))]
    steps = {
        "by hand": Go1(mujoco.MjModel.from_binary_path(str(path.with_suffix(".mjb"))), 5).step,
        "native": started(envspec.load(path).make_train(LANES)),
        "mjx": lambda action: states.append(jax.block_until_ready(on_mjx.step(states.pop(), action))),
    }
    compare("Go1", steps, 12, [("native", "mjx")])
    native, mjx = (in_new_process(FIRST_STEP, path, backend) for backend in ("native", "mjx"))
    print(
        f"  from load to the first step: {native:.2f} s, and {mjx:.1f} s on MJX, which is {mjx / native:.0f} times that"
    )


MEMORY = """
import resource, sys, numpy, envspec
pipeline, lanes, sizes = envspec.load(sys.argv[1]), int(sys.argv[2]), []
for count in (1, lanes):
    env = pipeline.make_train(count)
    env.reset(seed=0), [env.step(numpy.zeros((count, 12))) for _ in range(20)]
    sizes.append(int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize())
print(sizes[1] - sizes[0])
"""


def scaling(path):
    pipeline, sizes = envspec.load(path), (LANES, 10 * LANES)
    steps = {lanes: stepping(started(pipeline.make_train(lanes)), random_actions(12, lanes), 5) for lanes in sizes}
    rates = take_turns({lanes: lambda work=work: bool(work()) for lanes, work in steps.items()}, turns=9, slices=2)
    few, many = (in_new_process(MEMORY, path, lanes) for lanes in sizes)
    print(f"\nGo1, ten times the lanes: {ratio(rates, *sizes)} times the time, {many / few:.1f} times the memory")


def main(chosen):
    if "hopper" in chosen:
        gymnasium_task("Hopper", Hopper, 4, {}, {})
    if "ant" in chosen:
        no_forces = {"include_cfrc_ext_in_observation": False, "contact_cost_weight": 0}
        gymnasium_task("Ant", Ant, 5, no_forces, {"use_contact_force": False})
    with tempfile.TemporaryDirectory() as folder:
        for name, run in {"go1": go1_task, "scaling": scaling}.items():
            if name in chosen:
                run(go1_spec(Path(folder)))


if __name__ == "__main__":
    main(sys.argv[1:] or ["hopper", "ant", "go1", "scaling"])
