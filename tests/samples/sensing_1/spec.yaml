version: 1
name: sensing
env: {kind: mujoco, model: slides.xml, substeps: 1}
scene:
  servos: {both: {select: "*", kp: 10}}
  pose: {joints: {x: 0.25}}
actions: {select: y, range: [-1, 1], scale: 0.5}
signals:
  q: {from: joint.position}
  v: {from: joint.velocity}
  speed: norm(v)
  encoder: {from: signal.q, noise: {normal: {std: 0.01}}}
  odometer: {from: signal.speed, bias: {uniform: [0, 1]}}
  rate: (encoder - previous(encoder, encoder)) / dt
observations:
  policy: {terms: [{name: rate, from: signal.rate}, {name: speed, from: signal.odometer}]}
