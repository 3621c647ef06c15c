"""The engine for Brax and Playground envs."""
