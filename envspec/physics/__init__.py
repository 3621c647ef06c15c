"""Where each target lives on each backend, and what follows from changing it."""
