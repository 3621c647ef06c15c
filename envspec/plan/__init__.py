"""The compiler's output: frozen data that the stages and engines run."""
