"""`signals`: named true values, each a source or an expression. The language itself is `envspec.expressions`."""
