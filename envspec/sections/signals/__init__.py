"""`signals`: named values, each a source, an expression or a measurement. The language is `envspec.expressions`."""
