version: 1
name: task
env:
  kind: mujoco
  model: tumbler.xml
  substeps: 2
  reward: {aim: {value: "-square(spin[0] - goal.roll)", weight: 0.1}, alive: not terminated}
  terminations: {tipped: "down[2] > 0"}
episode: {length: 20}
commands: {goal: {values: {roll: {uniform: [-1, 1]}}, every: {integers: [3, 6]}, zero: 0.1}}
signals:
  spin: {from: body.angular_velocity, select: trunk, scale: 0.5}
  down: {from: body.gravity, select: trunk}
  error: 0.5 * previous(error) + [goal - spin[0], clip(down[2], -0.9, 0)]
start: {pose: {target: joint.position, select: [trunk, elbow], add: {uniform: [-0.1, 0.1]}}}
actions: {latency: {uniform: [0, 0.02]}}
curriculum:
  ramp: {of: [commands.goal], schedule: [{step: 0, level: 0}, {step: 1000, level: 1}]}
  frontier: {of: [actions.latency], adaptive: {metric: length, above: 10, episodes: 5}}
observations:
  policy: {normalize: true, terms: [{name: error, from: signal.error}, {name: goal, from: command.goal}]}
