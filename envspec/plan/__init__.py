"""The compiler's output: frozen data that says what an engine is to run."""
