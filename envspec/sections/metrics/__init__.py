"""The section `metrics`: numbers that are reported for each episode."""
