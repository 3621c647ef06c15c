"""Binds a spec to its env, and makes plans: names become indices, ranges meet nominal values, and the layout is fixed.

`program.Program` is the entry point. The work on each section's keys is in that section's own `binding.py`.
"""
