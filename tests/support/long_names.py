"""A report whose variants, policies, terms and metrics have long names, with margins and the worst case."""

import numpy as np
from bare_models import spec

import envspec

LIMIT = "front_left_hip_actuator_force_limit"
DISTANCE = "distance_from_the_start_in_metres"
BODY = f"""
env: {{reward: {{forward_progress_along_the_x_axis: 1000 * x, low-cost: -0.01}}}}
episode: {{length: 2}}
signals: {{x: {{from: joint.position, select: x}}}}
metrics: {{{DISTANCE}: {{from: signal.x}}}}
actions: {{latency: {{uniform: [0, 0.01]}}}}
randomize:
  Gelenkdämpfung_über_alles: {{target: body.mass, scale: {{uniform: [0.7, 1.3]}}}}
  {LIMIT}: {{target: actuator.gear, scale: {{uniform: [0.6, 1.2]}}}}
eval:
  {LIMIT}_halved: {{held_out: true, randomize: {{{LIMIT}: {{scale: 0.5}}}}}}
  sehr-schwere-Nutzlast: {{randomize: {{Gelenkdämpfung_über_alles: {{scale: 4}}}}}}
  重い荷物: {{randomize: {{Gelenkdämpfung_über_alles: {{scale: 0.5}}}}}}
  lag: {{sweep: {{actions.latency: [0, 0.02]}}}}
  grid: {{sweep: {{{LIMIT}: [0.125, 1.25], Gelenkdämpfung_über_alles: [0.5, 2.75]}}}}
"""


def long_report():
    pipeline = envspec.load(spec(BODY) | {"name": "quadruped_rough_terrain_with_payload_baseline"})
    policies = {
        "runs/ppo-baseline_seed_3/step_0002248704": lambda obs: np.ones((len(obs), 2)),
        "gentle": lambda obs: np.full((len(obs), 2), 0.8),
    }
    return envspec.evaluate(pipeline, policies, 12, margins=1e-4, by=DISTANCE, worst=True)
