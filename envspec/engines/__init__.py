"""Two engines run a plan: one for pure JAX envs, one for Gymnasium envs on the host."""
