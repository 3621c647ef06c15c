"""Resolves the names in a spec, such as a source or a glob of bodies, against one env."""
