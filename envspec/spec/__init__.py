"""The parts that every section's keys are made of: values, distributions, settings and diagnostics."""
