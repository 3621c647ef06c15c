version: 1
name: warp
env: {kind: mujoco, model: ../arm.xml, keyframe: home, backend: warp, substeps: 2, reward: {aim: -sum(square(q))}}
episode: {length: 5}
signals: {q: {from: joint.position, select: "*"}}
randomize:
  mass: {target: body.mass, select: lower, scale: {uniform: [0.5, 2]}}
  gravity: {target: world.gravity, scale: {uniform: [0.5, 2]}}
start: {pose: {target: joint.position, add: {uniform: [-0.1, 0.1]}}}
observations: {policy: {terms: [{name: q, from: signal.q}, {name: speed, from: joint.velocity}]}}
