"""`eval --worst`: the values inside training's ranges that are worst together.

`paths` says what is searched, `search` which values to try next, and `trying` plays them. `finding` takes a policy
through the search, and measures which values matter. `confirming` writes them as the `keys` of a variant, which the
evaluation plays as any other. `case` is the result, and `spec_file` writes worst.yaml.
"""
