"""Reads a spec without its env: it parses, merges and validates the text, and derives the variants.

`document.py` is the entry point. Nothing here imports an array library or a user's module.
"""
