version: 1
name: state
env: {kind: gymnax, id: Pendulum-v1}
episode: {length: 5}
commands:
  goal: {values: {x: {uniform: [-1, 1]}}, when: "count > 2"}
signals:
  first: {from: "obs[0]"}
  seen: {from: signal.first, noise: {normal: {std: 0.1}}, delay: 1}
  count: previous(count) + 1
observations:
  policy:
    history: 2
    normalize: true
    terms: [{name: seen, from: signal.seen}, {name: goal, from: command.goal}, {name: count, from: signal.count}]
