"""Finds, in one env, the values behind a `from` and behind numbers that a spec gives by name."""
