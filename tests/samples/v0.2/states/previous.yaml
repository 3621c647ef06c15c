version: 1
name: previous
env:
  kind: mujoco
  model: ../arm.xml
  backend: mjx
  reward: {calm: "sum(square(action - previous(action))) + 100 * moved[0]"}
episode: {length: 5}
signals:
  q: {from: joint.position, select: "*"}
  moved: q - previous(q)
  count: previous(count) + 1
  path: "previous(path) + abs(moved[1])"
start: {pose: {target: joint.position, add: {uniform: [-0.5, 0.5]}}}
metrics: {path: {from: signal.path, reduce: last}}
observations: {policy: {terms: [{name: count, from: signal.count}, {name: moved, from: signal.moved}]}}
