"""The language of expressions, from the text to arrays.

`syntax.py` parses the text, `lowering.py` turns it into `formulas.py`'s plain data, and `evaluation.py` computes that.
Each function and operator is one row in `operators.py`, with its rule from `width_rules.py`.
"""
