"""One thin module for each trainer's conventions."""
