"""The engine for Gymnasium envs. It never imports JAX."""
