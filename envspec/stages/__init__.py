"""The parts of a plan that compute: what happens in an episode, apart from the simulation itself.

All are pure functions on a batch of lanes, written once against `xp`, which is NumPy or `jax.numpy`. So the same code
runs on the host, under `jit`, and in the graph that is exported for a robot. That asks three things of it:

- It changes no array in place, and returns what it wants to keep as its state.
- It branches in Python only on the plan, and never on an array's values. For those it uses `xp.where`.
- It has no generator of its own. Its random numbers are made for it, and it looks them up in `draws.Draws`.

Read `stage` first, which is the interface that a section implements, and then `simulation` and `channels`, which are
what passes through it. The other modules are what the engines call themselves:

- `actions` turns the policy's action into the env's, and judges it against the mask.
- `observer` and `term_stages` make the observation.
- `moments` and `reward_shaping` normalize observations and rewards.
- `curriculum` moves a curriculum's levels, and `narrowing` applies them to the draws.
"""
