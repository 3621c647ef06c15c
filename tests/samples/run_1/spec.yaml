version: 1
name: swing
env: {kind: gymnasium, id: Pendulum-v1}
observations:
  policy: {normalize: true, terms: [{name: state, from: obs}]}
