"""Everything that envspec needs of other libraries beyond their public interfaces, with one module for each library.

A release of a library may move or rename a private name, so no other package of envspec spells one. Each function here
either works without the name or says which versions have it, and `tests/compat` fails as soon as one has moved.
"""
