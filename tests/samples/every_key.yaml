# Every key of version 1 of the language, but for `extends`, the mask's and `tasks.from`.
version: 1
name: every_key
env:
  kind: gymnasium
  id: Hopper-v5
  kwargs: {healthy_reward: 2}
wrappers:
  - {name: clip, factory: "gymnasium.wrappers:ClipReward", kwargs: {max_reward: 1}, train_only: true}
episode: {length: 50, action_repeat: 2, on_nan: terminate}
randomize:
  payload: {target: body.mass, select: torso, add: {uniform: [0, 1]}, inertia: fixed, per: task}
  damping: {target: joint.damping, select: "*", exclude: ["root*"], scale: {log_uniform: [0.5, 2]}, shared: true, per: env}
  gravity: {target: world.gravity, axes: [z], set: {normal: {mean: -9.8, std: 1, bounds: [-11, -9]}}, rare: true}
pushes:
  shove: {select: torso, force: {uniform: [-30, 30]}, axes: [x], every: {integers: [2, 5]}, duration: 2, rare: true}
  kick: {select: torso, velocity: {choice: [0.1, 0.2]}, direction: random, axes: [x, z], every: 7}
observations:
  policy:
    history: {length: 2, order: term}
    normalize: {clip: 5, epsilon: 1.0e-4}
    terms:
      - {name: speed, from: "obs[5:11]", noise: {normal: {std: 0.05}}, bias: {uniform: [-0.1, 0.1]}, delay: 1, dropout: 0.1}
      - {name: angles, from: joint.position, select: [foot_joint, leg_joint], offset: [0.1, 0.2], scale: 2, clip: [-1, 1]}
  critic:
    flatten: false
    history: {length: 2, axis: 0}
    terms:
      - {name: payload, from: param.payload}
actions: {order: [foot_joint, thigh_joint, leg_joint], scale: 0.5, offset: 0.1, clip: [-1, 1], noise: {normal: {std: 0.02}}, delay: 1}
rewards: {scale: 2, normalize: {gamma: 0.9, clip: 5}}
metrics:
  distance: {from: info.x_position, reduce: max}
eval:
  heavy:
    extends: nominal
    held_out: true
    split: train
    env: {kwargs: {healthy_reward: 1}}
    episode: {length: 20}
    randomize: {payload: {add: 3}}
    pushes: {shove: {force: 5}, kick: null}
    observations: {policy: {speed: {dropout: 1}}}
    actions: {delay: 2}
  grid:
    sweep: {payload: [0, 1], actions.delay: [0, 2]}
tasks: {train: 4, test: 2, seed: 1, episodes: 2}
