"""What happens in an episode, as pure functions on a batch of lanes. Both engines run this code.

A lane is one env of the batch. Each function takes the array library as `xp`: NumPy on the host, and `jax.numpy` under
`jit`. Start reading at `lanes.py`, which shows one reset and one step from beginning to end.
"""
