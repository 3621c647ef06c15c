# CartPole with ranges far wider than cartpole.yaml's, which an adaptive curriculum opens as the policy copes.
extends: cartpole.yaml
name: cartpole_wide
env: {factory: "unbounded_cartpole:make"}

randomize:
  pole_length: {scale: {log_uniform: [0.1, 10]}}
  cart_mass: {scale: {log_uniform: [0.1, 10]}}

actions:
  delay: {integers: [0, 3]}

curriculum:
  frontier:
    of: [pole_length, cart_mass, actions.delay]
    adaptive: {metric: length, above: 150, below: 50, episodes: 5, step: 0.1}

episode: {length: 200}

eval:
  long_pole: {held_out: false, randomize: {pole_length: {scale: 8}}}
