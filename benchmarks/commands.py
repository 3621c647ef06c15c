"""The commands: how long each takes to start, and how its work grows with ten times the input.

Arguments: any of `start`, `specs`, `export` and the names in `INPUTS`. `check`, `eval` and `replay` are not here.
"""

import contextlib
import io
import json
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import count
from pathlib import Path

from timing import ROOT, ratio, take_turns

import envspec
from envspec.cli.commands import app

QUADRUPED = ROOT / "examples/quadruped.yaml"
MASS = {"target": "body.mass", "scale": {"uniform": [0.5, 2]}}
_numbers = count()


def robot(bodies):
    """A model with legs of four links, and a servo on each joint."""
    legs = ""
    for first in range(0, bodies, 4):
        links = range(first, min(first + 4, bodies))
        for index in links:
            legs += f'<body name="b{index}" pos="{0.1 * (first + 1) * (index == first)} 0 -0.1">'
            legs += f'<joint name="j{index}" axis="0 1 0" range="-60 60" armature="0.01"/><geom size="0.03"/>'
        legs += "</body>" * len(links)
    servos = "".join(f'<position name="a{index}" joint="j{index}" kp="5" ctrlrange="-1 1"/>' for index in range(bodies))
    trunk = f'<body name="trunk" pos="0 0 1"><freejoint/><geom size="0.05"/>{legs}</body>'
    floor = '<geom name="floor" type="plane" size="0 0 1"/>'
    return f"<mujoco><worldbody>{floor}{trunk}</worldbody><actuator>{servos}</actuator></mujoco>"


def task(reward=None, **sections):
    env = {"kind": "mujoco", "model": "robot.xml", "reward": reward or {"alive": 1}}
    terms = [{"name": "pose", "from": "joint.position", "select": "j*"}]
    spec = {"version": 1, "name": "robot", "env": env, "observations": {"policy": {"terms": terms}}}
    return spec | {"randomize": {"mass": MASS | {"select": "b*"}}} | sections


def many_terms(size):
    return size, task(randomize={f"t{index}": MASS | {"select": f"b{index}"} for index in range(size)})


def many_signals(size):
    """Each source has an expression, a reward term, an observation term and a metric."""
    signals = {f"q{index}": {"from": "joint.position", "select": f"j{index % 12}"} for index in range(size)}
    signals |= {f"e{index}": f"square(q{index} - {index})" for index in range(size)}
    reward = {f"r{index}": f"exp(-e{index})" for index in range(size)}
    terms = [{"name": f"o{index}", "from": f"signal.e{index}", "noise": {"uniform": [-1, 1]}} for index in range(size)]
    metrics = {f"m{index}": {"from": f"signal.e{index}", "reduce": "mean"} for index in range(size)}
    return 12, task(reward, signals=signals, observations={"policy": {"terms": terms}}, metrics=metrics)


def many_variants(size):
    variants = {f"v{index}": {"held_out": True, "randomize": {"mass": {"scale": 3 + index}}} for index in range(size)}
    return 12, task(eval=variants)


def many_points(size):
    return 12, task(eval={"grid": {"sweep": {"mass": list(range(1, size // 10 + 1)), "actions.delay": [*range(10)]}}})


def a_variant_for_each_term(size):
    bodies, spec = many_terms(size)
    variants = {f"v{index}": {"held_out": True, "randomize": {f"t{index}": {"scale": 3}}} for index in range(size)}
    return bodies, spec | {"eval": variants}


def large_model(size):
    return size, task(randomize={"mass": MASS | {"select": "b*"}, "kp": MASS | {"target": "actuator.kp"}})


# Each gives the number of the robot's bodies, and the spec. The number is the size of a large input of today.
INPUTS = {
    "terms": (many_terms, 50),
    "signals": (many_signals, 50),
    "variants": (many_variants, 50),
    "points": (many_points, 200),
    "terms-and-variants": (a_variant_for_each_term, 50),
    "bodies": (large_model, 50),
}


def write_input(folder, make, size):
    bodies, spec = make(size)
    Path(folder, "robot.xml").write_text(robot(bodies))
    path = Path(folder, "robot.json")
    path.write_text(json.dumps(spec, indent=1))
    return path


def commands_on(spec, model):
    """The arguments of each command. They are functions, as `init` and `build` need a new place each time."""
    folder = spec.parent
    return {
        "validate": lambda: ["validate", spec],
        "init": lambda: ["init", "mujoco", model, "--out", folder / f"new{next(_numbers)}.yaml"],
        "build": lambda: ["build", spec, "--out", folder / f"new{next(_numbers)}"],
        "build --check": lambda: ["build", spec, "--check"],
        "show": lambda: ["show", spec],
        "diff": lambda: ["diff", spec, spec],
    }


def cpu_seconds(arguments):
    """Run a command in this process, where its imports have been paid for."""
    printed = io.StringIO()
    began = time.process_time()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        status = app(list(map(str, arguments)), standalone_mode=False)
    assert not status, printed.getvalue()
    return time.process_time() - began


def print_growth(name, few, many):
    print(f"  {name:16}{few:8.3f} s{many:8.3f} s{many / few:7.1f} times", flush=True)


def growth(name):
    make, size = INPUTS[name]
    print(f"\n{size} and {10 * size} {name}, without the imports")
    times = {}
    for each in (size, 10 * size):
        with tempfile.TemporaryDirectory() as folder:
            spec = write_input(folder, make, each)
            cpu_seconds(["build", spec])
            for command, arguments in commands_on(spec, spec.with_suffix(".xml")).items():
                if command != "init" or name == "bodies":
                    times.setdefault(command, []).append(min(cpu_seconds(arguments()) for _ in range(2)))
    for command, (few, many) in times.items():
        print_growth(command, few, many)


def many_specs():
    print("\n100 and 1000 specs, without the imports")
    times = []
    for size in (100, 1000):
        with tempfile.TemporaryDirectory() as folder:
            for index in range(size):
                Path(folder, f"{index}.yaml").write_text((ROOT / "examples/hopper.yaml").read_text())
            times.append(cpu_seconds(["validate", folder]))
    print_growth("validate", *times)


def save_policy(spec, path):
    from stable_baselines3 import PPO

    from envspec.adapters import sb3

    sb3.save(PPO("MlpPolicy", sb3.make_pair(envspec.load(spec), 1)[0], device="cpu"), path)


def export():
    print("\nexport of SB3's policy, without the imports")
    for name in ("signals", "bodies"):
        make, size = INPUTS[name]
        times = []
        for each in (4, size // 2, 5 * size):  # the first pays for the imports
            with tempfile.TemporaryDirectory() as folder:
                spec = write_input(folder, make, each)
                policy = spec.with_suffix(".zip")
                save_policy(spec, policy)
                times.append(cpu_seconds(["export", spec, "--policy", policy, "--out", spec.with_suffix(".onnx")]))
        print_growth(f"{size // 2} {name}", *times[1:])


def process(*arguments):
    return subprocess.run([sys.executable, *arguments], check=True, capture_output=True) and 1


def start():
    print("\nthe quadruped, with the imports")
    with tempfile.TemporaryDirectory() as folder:
        spec = Path(folder, QUADRUPED.name)
        model = spec.with_suffix(".xml")
        spec.write_text(QUADRUPED.read_text())
        model.write_text(QUADRUPED.with_suffix(".xml").read_text())
        process("-m", "envspec", "build", spec)
        commands = {"schema": lambda: ["schema"]} | commands_on(spec, model)
        contenders = {name: lambda own=own: process("-m", "envspec", *own()) for name, own in commands.items()}
        # Pydantic loads itself on first use, so its bare import is nearly empty.
        contenders["libraries"] = lambda: process("-c", "import yaml, typer; from pydantic import BaseModel")
        contenders["bare imports"] = lambda: process("-c", "import pydantic, yaml, typer")
        rates = take_turns(contenders, 7)
    for name in commands:
        print(f"  {name:16}{1 / statistics.median(rates[name]):8.2f} s")
    print(f"validate takes {ratio(rates, 'libraries', 'validate')} times as long as importing its libraries,")
    print(f"and {ratio(rates, 'bare imports', 'validate')} times with a bare `import pydantic`")


if __name__ == "__main__":
    others = {"start": start, "specs": many_specs, "export": export}
    for name in sys.argv[1:] or [*others, *INPUTS]:
        if name in others:
            others[name]()
        else:
            growth(name)
