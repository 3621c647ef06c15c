"""The sections of a spec, such as `pushes`, each with everything about it in one folder.

- `model.py` has the section's keys and rules. It imports no array library, so that `validate` needs none.
- `binding.py` resolves the section's names against the env, and adds its draws and its stage to a plan.
- `stage.py` runs in every episode, on NumPy or under `jit`.

`base` has what the first two derive from, and `table.py` lists the sections. What every spec needs, such as making the
observation, is in `envspec.stages`, and a section's binding only sets it up.
"""
