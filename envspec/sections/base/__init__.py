"""What a section derives from.

A section declares each distribution that it has as a setting, under an address such as ("actions", "delay"). Variants,
sweeps, curricula, margins and `check` work on settings alone, so a new section gets all of them without more code.

- `model.Section` declares the settings, and needs no env.
- `binding.BoundSection` resolves names against an env, and writes to a `draft.PlanDraft`.
- `terms` and `bound_terms` add to these two what is common to the sections that map names to terms, as `pushes` does.
"""
