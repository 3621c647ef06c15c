"""The front end: text to a validated spec, with positions. It imports no arrays and nothing that a spec names."""
