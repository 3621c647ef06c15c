"""Runs a graph under onnxruntime, and refuses it unless it computes what training computed.

In the training env, the runtime must make the env's own observations, and the graph and the runtime must give the
controls that took effect. There, and on made-up sensor values, the graph must act as the trainer's own policy does.
"""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
from gymnasium import spaces

from envspec.arrays import tree_map
from envspec.control_loop import ControlLoop
from envspec.errors import EnvspecError
from envspec.export.loop import ACTION, CONTROL, MASK, MEMORY, NEXT_MEMORY, SENSOR_PREFIX, with_time
from envspec.export.samples import Sensors, sensor_values
from envspec.export.training_env import Frame, TrainingEnv
from envspec.layout.layout import ActionLayout
from envspec.policy import Policy
from envspec.runtime import Runtime, set_time
from envspec.stats.statistics import Stats

TOLERANCE = 1e-5
_ENV_EPISODES = 2
_MADE_UP_EPISODES = 4
_FEWEST_STEPS = 12
_TRIES = 200
_LAST_WHOLE_FLOAT32 = 2**24

_ABOUT_THE_NETWORK = "look for a network that samples, keeps a state of its own or has diverged, or use the runtime"
_ABOUT_THE_LOOP = "this is a fault of envspec's: please report it"


class ComparedStep(NamedTuple):
    """What one call of the graph got and gave, by name, with a batch of one."""

    inputs: dict[str, np.ndarray]
    outputs: dict[str, np.ndarray]


class Agreement(NamedTuple):
    """What a comparison has found in so many steps of the graph."""

    steps: int
    difference: float  # the largest, as a share of the values' scale
    self_test: list[ComparedStep]  # two steps from an episode's start, and one from late in an episode


def compare(model: bytes, loop: ControlLoop, stats: Stats, policy: Policy, env: TrainingEnv) -> Agreement:
    """Play a few short episodes, and refuse a difference above `TOLERANCE`. The graph keeps its own memory."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3  # errors only
    differences = _Differences()
    rng = np.random.default_rng(0)
    try:
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        robot = _Robot(session, loop, stats, policy, differences)
        _play_in_env(robot, env, differences)
        samples = sensor_values(loop, stats, rng)
        steps = _play_made_up(robot, samples, rng)
        robot.repeat_as_one_batch()
        difference = differences.largest()  # before the late step, whose values may dwarf all others
        late = _late_step(robot, samples, rng)
    except Exception as error:
        if not type(error).__module__.startswith("onnxruntime"):  # its errors have no class in common
            raise
        hint = "do without that operation, upgrade onnxruntime, or use the runtime"
        raise EnvspecError(f"onnxruntime cannot run the graph, so nothing was written: {error}; {hint}") from error
    difference = max(difference, differences.largest())
    return Agreement(len(robot.steps), difference, [*steps[:2], late or steps[2]])


class _Differences:
    """Collects pairs of values that must be equal. Each kind of pair is judged by the scale of all of its kind."""

    def __init__(self) -> None:
        self._pairs: dict[tuple[str, str], list[tuple[Any, Any]]] = {}

    def add(self, claim: str, hint: str, found: Any, wanted: Any) -> None:
        self._pairs.setdefault((claim, hint), []).append((np.ravel(found), np.ravel(wanted)))

    def largest(self) -> float:
        largest = 0.0
        for (claim, hint), pairs in self._pairs.items():
            found, wanted = np.array(pairs, float).swapaxes(0, 1)
            difference = np.abs(found - wanted).max() / (np.abs(wanted).max() or 1)
            if not difference <= TOLERANCE:
                raise EnvspecError(
                    f"{claim} by {difference:.2g} of its scale, and {TOLERANCE:g} is allowed, so nothing was written; "
                    f"{hint}"
                )
            largest = max(largest, float(difference))
        return largest


class _Robot:
    """The graph, beside a runtime with the trainer's policy. Both get their sensor values in float32."""

    def __init__(
        self, session: Any, loop: ControlLoop, stats: Stats, policy: Policy, differences: _Differences
    ) -> None:
        self.loop = loop
        self.stats = stats
        self.steps: list[ComparedStep] = []
        self.episode_length = _FEWEST_STEPS + sum(group.history for group in loop.groups)
        self._session = session
        self._policy = policy
        self._differences = differences
        self._runtime = self.new_runtime()
        self._expected: list[dict[str, Any]] = []

    def new_runtime(self) -> Runtime:
        return Runtime(self.loop.layout, self.stats, [group.name for group in self.loop.shown])

    def by_group(self, seen: Any) -> dict[str, np.ndarray]:
        """Name the groups of what a runtime's `observe` has returned."""
        return seen if len(self.loop.shown) > 1 else {self.loop.shown[0].name: seen}

    def reset(self) -> None:
        (width,) = (each.shape[1] for each in self._session.get_inputs() if each.name == MEMORY)
        self._memory = np.zeros((1, width), np.float32)
        self._carry = self._policy.initial_carry(1)
        self._runtime.reset()

    def jump_to(self, time: int) -> None:
        self._memory = with_time(self._memory, time)
        set_time(self._runtime, time)

    def step(self, sensors: Sensors, mask: np.ndarray | None) -> ComparedStep | None:
        """Take a step, unless the runtime refuses the values."""
        layout = self.loop.layout
        sensors = {name: values.astype(np.float32) for name, values in sensors.items()}
        try:
            seen = self.by_group(self._runtime.observe(sensors))
        except EnvspecError as error:
            self.refusal = error
            return None

        # The trainer's policy takes the whole observation, though it reads only the groups that are shown.
        groups = {group.name: np.zeros(group.shape, group.dtype) for group in layout.groups} | seen
        obs = tree_map(lambda name: np.array([groups[name]]), layout.structure)
        masks = None if mask is None else mask[None]
        action, self._carry = self._policy.act(obs, masks, np.zeros((1, 2), np.uint32), self._carry)

        inputs = {SENSOR_PREFIX + name: values[None] for name, values in sensors.items()} | {MEMORY: self._memory}
        if masks is not None:
            inputs[MASK] = masks.astype(np.float32)
        step = ComparedStep(inputs, self._run(inputs))
        self._memory = step.outputs[NEXT_MEMORY]

        # Both go on from the graph's action, or rounding could grow through an observed last action.
        control = self._runtime.act(np.nan_to_num(step.outputs[ACTION][0]))
        self._expected.append({ACTION: np.asarray(action)[0], CONTROL: control})
        self._note(step.outputs, 0, self._expected[-1])
        self.steps.append(step)
        return step

    def repeat_as_one_batch(self) -> None:
        """Run all the steps once more together, where no lane may disturb another."""
        names = self.steps[0].inputs
        outputs = self._run({name: np.concatenate([step.inputs[name] for step in self.steps]) for name in names})
        for lane, expected in enumerate(self._expected):
            self._note(outputs, lane, expected)

    def _run(self, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        names = [output.name for output in self._session.get_outputs()]
        return dict(zip(names, self._session.run(names, inputs), strict=True))

    def _note(self, outputs: dict[str, np.ndarray], lane: int, expected: dict[str, Any]) -> None:
        for name, wanted in expected.items():
            claim = f"the graph's {name} differs from that of the runtime with the trainer's policy"
            self._differences.add(claim, _ABOUT_THE_NETWORK, outputs[name][lane], wanted)


def _play_in_env(robot: _Robot, env: TrainingEnv, differences: _Differences) -> None:
    """Let the graph drive the env. A tame policy never meets the limits, so a last episode has actions beyond them."""
    runtime = robot.new_runtime()  # this one gets all the sensors' digits, as training does
    actions = robot.loop.layout.actions
    rng = np.random.default_rng(0)

    def note_observation(frame: Frame) -> None:
        for name, seen in robot.by_group(runtime.observe(frame.sensors)).items():
            claim = f"the runtime's group {name} differs from that of the training env"
            differences.add(claim, _ABOUT_THE_LOOP, seen, frame.groups[name])

    def note_control(whose: str, control: Any, applied: np.ndarray) -> None:
        claim = f"the {whose}'s control differs from the one that took effect in the training env"
        differences.add(claim, _ABOUT_THE_LOOP, control, applied)

    for episode in range(_ENV_EPISODES + env.is_bare_model):
        frame = env.reset(seed=episode)
        runtime.reset()
        robot.reset()
        for _ in range(robot.episode_length):
            if frame is None:
                break
            note_observation(frame)
            step = None
            if episode < _ENV_EPISODES:
                step = robot.step(frame.sensors, frame.mask)
                if step is None:  # rounding to float32 has taken an expression out of its domain
                    break
                action = step.outputs[ACTION][0].astype(actions.dtype)
            else:
                action = _beyond(env.action_space, rng)
            applied, frame = env.step(action)
            if applied is None:
                break
            note_control("runtime", runtime.act(action), applied)
            if step:
                note_control("graph", step.outputs[CONTROL], applied)


def _beyond(space: spaces.Space[object], rng: np.random.Generator) -> np.ndarray:
    """An action whose every slot is beyond one of its bounds, if it has that one."""
    assert isinstance(space, spaces.Box)
    low = np.nan_to_num(space.low - 1, neginf=-1)
    high = np.nan_to_num(space.high + 1, posinf=1)
    return np.where(rng.random(space.shape) < 0.5, low, high)


def _play_made_up(robot: _Robot, samples: Iterator[Sensors], rng: np.random.Generator) -> list[ComparedStep]:
    """Play episodes on values that the env's first steps may never give, and return the last one's steps."""
    for _ in range(_MADE_UP_EPISODES):
        robot.reset()
        steps = []
        for _ in range(robot.episode_length):
            step = _first_accepted(robot, samples, rng)
            if step is None:
                raise EnvspecError(
                    f"the graph cannot be checked, as the runtime refused {_TRIES} made-up sensor values "
                    f"({robot.refusal}); keep the expression finite for any values, for instance with clip or maximum"
                )
            steps.append(step)
    return steps


def _late_step(robot: _Robot, samples: Iterator[Sensors], rng: np.random.Generator) -> ComparedStep | None:
    """Take a step at a time that float32 cannot hold. None if a signal has no value that late.

    An ONNX runtime that computes float64 as float32 then fails the self-test, and not first after hours on the robot.
    """
    reads_time = any("time" in robot.loop.needs(term) for _, term in robot.loop.terms())
    robot.jump_to(_LAST_WHOLE_FLOAT32 + 1 if reads_time else _LAST_WHOLE_FLOAT32 - 1)
    return _first_accepted(robot, samples, rng)


def _first_accepted(robot: _Robot, samples: Iterator[Sensors], rng: np.random.Generator) -> ComparedStep | None:
    actions = robot.loop.layout.actions
    for sensors in itertools.islice(samples, _TRIES):
        step = robot.step(sensors, _mask(actions, rng) if actions.masked else None)
        if step:
            return step
    return None


def _mask(actions: ActionLayout, rng: np.random.Generator) -> np.ndarray:
    """A random mask that leaves each head a choice."""
    heads = [rng.random(size) for _, size in actions.levels or ()]
    return np.concatenate([head >= min(0.5, head.max()) for head in heads])
