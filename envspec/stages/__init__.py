"""What happens in an episode, as pure functions on a batch of lanes. Both engines run this code.

Each function takes the array library as `xp`: NumPy on the host, and `jax.numpy` under `jit`. Start reading at
`lanes.py`, which shows one reset and one step from beginning to end.
"""
