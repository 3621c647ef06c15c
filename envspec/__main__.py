"""Runs the command line as `python -m envspec`."""

from envspec.cli import main

if __name__ == "__main__":
    main()
