"""Writes the first spec for an env, for `envspec init`. It opens the env, so the spec has its real names."""
