"""What a section derives from. As in a section's own folder, `model.py` needs no env and `binding.py` has one."""
