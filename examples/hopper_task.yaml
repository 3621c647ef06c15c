# Gymnasium's Hopper-v5 as data. From one state, and with the same actions, the two give the same numbers.
version: 1
name: hopper_task
env:
  kind: mujoco
  model: package://gymnasium/envs/mujoco/assets/hopper.xml
  substeps: 4
  reward:
    forward: (q[0] - previous(q[0])) / dt
    alive: healthy
    effort: {value: sum(square(action)), weight: -0.001}
  terminations:
    fallen: not healthy

signals:
  q: {from: joint.position}
  dq: {from: joint.velocity}
  healthy: q[1] > 0.7 and abs(q[2]) < 0.2 and all(abs([q[2:], dq]) < 100)

start:
  pose: {target: joint.position, add: {uniform: [-0.005, 0.005]}}
  speed: {target: joint.velocity, add: {uniform: [-0.005, 0.005]}}

observations:
  policy:
    terms:
      - {name: pose, from: "signal.q[1:]"}
      - {name: speed, from: signal.dq, clip: [-10, 10]}
