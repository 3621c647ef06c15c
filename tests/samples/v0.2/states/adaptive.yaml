version: 1
name: adaptive
env: {kind: gymnax, id: Pendulum-v1}
episode: {length: 2}
commands: {goal: {values: {x: {uniform: [0, 1]}}, every: 1}}
curriculum: {wide: {of: [commands.goal], adaptive: {metric: length, above: 1, episodes: 100}}}
observations: {policy: {terms: [{name: own, from: obs}, {name: goal, from: command.goal}]}}
