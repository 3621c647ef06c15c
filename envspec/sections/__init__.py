"""The sections of a spec, such as `pushes`, each with everything about it in one folder.

A section passes through three files, as a spec does on its way from text to episodes:

- `model.py` has its keys and rules. It imports no array library, so that `validate` needs none.
- `binding.py` resolves its names against the env, and adds its draws and its stage to a plan.
- `stage.py` runs in every episode, on NumPy or under `jit`.

`base` has what the first two derive from, and `table.py` lists the sections. `commands` is a short one to read first.
What the engines call themselves, such as making the observation, is in `envspec.stages`, and a binding only sets it up.
"""
