"""The sections of a spec, such as `pushes`, each with everything about it in one folder.

A section cuts across envspec's layers, and each of its files belongs to one of them:

- `model.py` is part of the front end. It has the section's keys and rules, and imports no array library.
- `binding.py` is part of the compiler. It resolves the section's names against the env.
- `stage.py` runs in every episode, on NumPy or under `jit`. It imports neither Pydantic nor a simulator.

`interface.py` has a small base class for each of the three. To add a section, derive from them, and give it a field in
the table of sections, `spec.models.TrainingSpec`. docs/architecture.md has an example.

The `stage.py` of `observations` and of `rewards` has no `Stage`: the observation is made after all the stages have run,
and the engines shape the reward last of all.
"""
