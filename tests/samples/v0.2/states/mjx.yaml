version: 1
name: mjx
env: {kind: mujoco, model: ../arm.xml, keyframe: home, backend: mjx, reward: {aim: -sum(square(q))}}
episode: {length: 5}
signals:
  q: {from: joint.position, select: "*"}
  speed: {from: body.linear_velocity, select: lower}
  sideways: speed[1]
start: {pose: {target: joint.position, add: {uniform: [-0.1, 0.1]}}}
observations: {policy: {terms: [{name: q, from: signal.q}, {name: sideways, from: signal.sideways}]}}
