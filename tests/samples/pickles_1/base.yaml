version: 1
name: base
env: {kind: gymnasium, id: Hopper-v5}
episode: {length: 8}
commands: {goal: {values: {speed: {uniform: [0, 1]}}, every: 3}}
signals: {q: {from: joint.position, select: [foot_joint, leg_joint]}, moved: "q - previous(q) + goal"}
randomize: {payload: {target: body.mass, select: torso, add: {uniform: [0, 1]}}}
pushes: {shove: {select: torso, force: {x: {uniform: [-30, 30]}}, every: 4}}
actions: {scale: 0.5, delay: {integers: [0, 1]}}
rewards: {normalize: true}
metrics: {distance: {from: info.x_position, reduce: max}}
curriculum: {wide: {of: [payload], level: 0.5, adaptive: {metric: length, above: 4, episodes: 50}}}
observations:
  policy:
    normalize: true
    history: 2
    terms:
      - {name: moved, from: signal.moved, noise: {normal: {std: 0.01}}, clip: [-1, .inf]}
      - {name: last, from: action}
      - {name: time, from: time}
