version: 1
name: toy
env: {kind: brax, factory: "jax_envs:Toy"}
randomize:
  mass: {target: body.mass, scale: {uniform: [0.5, 2]}}
observations:
  policy: {terms: [{name: all, from: obs, noise: {normal: {std: 0.1}}}]}
