version: 1
name: arm
env:
  kind: mujoco
  model: arm.xml
  keyframe: home
  substeps: 4
  reward: {aim: "-sum(square(q - [goal.shoulder, goal.elbow]))", calm: {value: sum(square(action)), weight: -0.01}}
episode: {length: 20}
commands: {goal: {values: {elbow: {uniform: [-1, 1]}, shoulder: {uniform: [-0.5, 0.5]}}, every: {integers: [5, 9]}}}
signals: {q: {from: joint.position, select: "*"}, error: "abs(q[0] - goal.shoulder)"}
start: {pose: {target: joint.position, add: {uniform: [-0.1, 0.1]}}}
randomize: {m: {target: body.mass, select: lower, scale: {uniform: [0.5, 2]}}}
actions: {scale: 0.25, offset: {keyframe: home}}
curriculum: {ramp: {of: [m], schedule: [{step: 0, level: 0}, {step: 320, level: 1}]}}
metrics: {error: {from: signal.error, reduce: mean}}
observations:
  policy:
    normalize: true
    history: 2
    terms:
      - {name: q, from: signal.q, noise: {uniform: [-0.01, 0.01]}}
      - {name: speed, from: joint.velocity, select: "*"}
      - {name: last, from: action}
      - {name: goal, from: command.goal}
eval: {heavy: {held_out: true, randomize: {m: {scale: 4}}}}
