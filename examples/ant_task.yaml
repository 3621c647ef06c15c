# Gymnasium's Ant-v5 as data, without its contact forces, as in Ant-v4.
version: 1
name: ant_task
env:
  kind: mujoco
  model: package://gymnasium/envs/mujoco/assets/ant.xml
  substeps: 5
  allow_starts: [limit]  # Gymnasium's ankles start outside their range
  reward:
    forward: (torso[0] - previous(torso[0])) / dt
    alive: healthy
    effort: {value: sum(square(action)), weight: -0.5}
  terminations:
    unhealthy: not healthy

signals:
  torso: {from: body.position, select: torso}
  q: {from: joint.position, select: [torso, "*"]}
  healthy: 0.2 <= q[2] <= 1

start:
  pose: {target: joint.position, select: [torso, "*"], add: {uniform: [-0.1, 0.1]}}
  speed: {target: joint.velocity, select: [torso, "*"], add: {normal: {std: 0.1}}}

observations:
  policy:
    terms:
      - {name: pose, from: "signal.q[2:]"}
      - {name: speed, from: joint.velocity, select: [torso, "*"]}
