"""Runs a plan: the draws, the reset and the step of a batch of lanes, as pure functions for NumPy and JAX alike."""
