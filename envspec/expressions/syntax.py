"""Parses an expression into a flat list of parts, and refuses all of Python that is not in the language.

Python's parser reads the text, and nothing is ever evaluated. The tree is walked without recursion, as a long sum is a
deep one. Each mistake has the span of the text that is at fault.
"""

import ast
import warnings
from functools import lru_cache, partial, reduce
from typing import Annotated, NamedTuple

from pydantic import PlainValidator

from envspec.errors import suggest
from envspec.expressions.operators import CONSTANT, FUNCTIONS, INDEX, JOIN, OPERATORS, PREVIOUS, Shorthand
from envspec.limits import MAX_EXPRESSION_LENGTH
from envspec.spec.diagnostics import Code, Mistake, Span
from envspec.spec.fields import IMPORT_PATH, number, shown

NAME = "name"
"""The kind of a part that names a signal, a command, one value of a command, or a built-in value."""

_INFIX = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**", ast.Mod: "%"}
_PREFIX = {ast.USub: "negative", ast.Not: "not"}
_COMPARISONS = {ast.Lt: "<", ast.LtE: "<=", ast.Eq: "==", ast.NotEq: "!="}
_MIRRORED = {ast.Gt: "<", ast.GtE: "<="}
_INSTEAD = {
    ast.IfExp: "write where(condition, a, b)",
    ast.Tuple: "join values with [a, b], and write decimals with a point",
    ast.BitXor: "write a power as **",
    ast.BitAnd: "write `and`, which works by element",
    ast.BitOr: "write `or`, which works by element",
    ast.Invert: "write `not`, which works by element",
    ast.FloorDiv: "write floor(a / b)",
    ast.MatMult: "write dot(a, b)",
}
_LANGUAGE = "use numbers, names, + - * / ** %, comparisons, and, or, not, indices, [a, b] and the built-in functions"


class Part(NamedTuple):
    """One step of an expression.

    Attributes:
        kind: The key of an operator, or `NAME`, `CONSTANT`, `INDEX`, `JOIN` or `PREVIOUS`. The compiler adds `INPUT`
            and `MEASURED`.
        operands: The positions of the parts that it works on, which come before it.
        name: For a name or an input, the name. For a measurement, its input's.
        numbers: For a constant, its numbers. For an operator, the sizes that its rule takes.
        picks: For an index, the position or the slice.
        span: Where it stands in the text.
    """

    kind: str
    operands: tuple[int, ...] = ()
    name: str = ""
    numbers: tuple[float, ...] = ()
    picks: int | slice = 0
    span: Span | None = None


@lru_cache(1024)
def parse(text: str) -> tuple[Part, ...]:
    """Parse an expression into parts, of which the last is the whole. Whether its names exist is not checked here."""
    if len(text) > MAX_EXPRESSION_LENGTH:
        message = f"an expression has at most {MAX_EXPRESSION_LENGTH:,} characters, and this has {len(text):,}"
        raise Mistake(Code.LIMIT, message, "make signals of its parts")
    return _Parser(text).parts()


def names_read_now(parts: tuple[Part, ...]) -> list[Part]:
    """Find the names whose present value an expression needs: those outside every `previous`."""
    reached = {len(parts) - 1}
    for position, part in reversed(list(enumerate(parts))):
        if position in reached and part.kind != PREVIOUS:
            reached.update(part.operands)
    return [parts[position] for position in sorted(reached) if parts[position].kind == NAME]


def read_expression(value: object) -> str:
    """Read a key that takes an expression. YAML has made a number or a flag of one that is just that."""
    if isinstance(value, int | float):
        value = repr(value if isinstance(value, bool) else number(value))
    if not isinstance(value, str):
        hint = "put it in quotes, as YAML has read its brackets" if isinstance(value, list) else "write one, as text"
        raise Mistake(Code.WRONG_TYPE, f"expected an expression, found {shown(value)}", hint, on_key=value is None)
    parse(value)
    return value


Expression = Annotated[str, PlainValidator(read_expression, json_schema_input_type=str | float | bool)]
"""The type of a key that takes an expression."""


class _Parser:
    def __init__(self, text: str) -> None:
        one_line = "".join(" " if character.isspace() else character for character in text)
        self._text = one_line.strip()
        self._indent = len(one_line) - len(one_line.lstrip())  # which Python would refuse
        self._parts: list[Part] = []

    def parts(self) -> tuple[Part, ...]:
        """Return the parts of the text, each after its operands."""
        root = self._tree()
        found = [(root, self._operands(root))]
        for _, operands in found:
            found += [(operand, self._operands(operand)) for operand in operands]
        positions: dict[ast.expr, int] = {}
        for node, operands in reversed(found):
            positions[node] = self._translate(node, [positions[operand] for operand in operands])
        return tuple(self._parts)

    def _tree(self) -> ast.expr:
        for offset, character in enumerate(self._text):
            if character == "#" or not character.isprintable():
                span = (self._indent + offset, self._indent + offset + 1)
                hint = "put the comment outside the expression" if character == "#" else "remove it"
                raise Mistake(Code.SYNTAX, f"an expression cannot hold {character!r}", hint, span=span)
        if not self._text:
            raise Mistake(Code.SYNTAX, "the expression is empty", "write one, or remove the key")
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(self._text, mode="eval").body
        except SyntaxError as error:
            start = min(error.offset or len(self._text), len(self._text)) - 1
            hint = _LANGUAGE
            if "never closed" in error.msg:
                hint = "inside { }, YAML ends a value at a comma: put it in quotes"
            elif IMPORT_PATH.fullmatch(self._text):
                hint = f'to read a function of yours, make a signal of it: {{from: "{self._text}"}}'
            span = (self._indent + start, self._indent + start + 1)
            raise Mistake(Code.SYNTAX, f"this is no expression: {error.msg}", hint, span=span) from None
        except (RecursionError, MemoryError):
            raise Mistake(Code.LIMIT, "the expression is nested too deeply", "make signals of its parts") from None

    def _operands(self, node: ast.expr) -> list[ast.expr]:
        """List what a node works on, and refuse a node that is not in the language."""
        match node:
            case ast.Name() | ast.Attribute(value=ast.Name()) | ast.Constant(value=int() | float()):
                return []
            case ast.BinOp(left, operator, right) if type(operator) in _INFIX:
                return [left, right]
            case ast.UnaryOp(ast.USub() | ast.UAdd() | ast.Not(), operand) | ast.Subscript(operand):
                return [operand]
            case ast.Compare(left, operators, others) if all(type(o) in _COMPARISONS | _MIRRORED for o in operators):
                return [left, *others]
            case ast.BoolOp(values=values) | ast.List(elts=[_, *_] as values):
                return list(values)
            case ast.Call():
                row = OPERATORS.get(self._function(node))
                return node.args[: len(node.args) - row.widths.sizes] if row else node.args
        hint = _INSTEAD.get(type(getattr(node, "op", node)), _LANGUAGE)
        raise self._mistake(Code.SYNTAX, node, f"an expression cannot hold {shown(self._source(node))}", hint)

    def _function(self, call: ast.Call) -> str:
        """Find the key of the function that a call means."""
        name = self._source(call.func)
        arguments = {PREVIOUS: "x"} | {key: row.arguments for key, row in FUNCTIONS.items()}
        forms = {arguments[key].count(",") + 1: key for key in arguments if key.partition("/")[0] == name}
        if not forms:
            names = sorted({key.partition("/")[0] for key in arguments})
            hint = suggest(name.rpartition(".")[2], names, "functions")
            raise self._mistake(Code.UNKNOWN_NAME, call.func, f"there is no function {shown(name)}", hint)
        if call.keywords:
            raise self._mistake(Code.SYNTAX, call.keywords[0], "arguments have no names here", "give them in order")

        if len(call.args) not in forms:
            counts = " or ".join(map(str, sorted(forms)))
            message = f"{name} takes {counts} argument{'s' * (counts != '1')}, and this gives {len(call.args)}"
            hint = "[a, b] joins several values into one"
            if name in ("min", "max"):
                hint = f"for the {name}imum of two values, write {name}imum(a, b)"
            raise self._mistake(Code.SYNTAX, call, message, hint)
        return forms[len(call.args)]

    def _translate(self, node: ast.expr, operands: list[int]) -> int:
        """Add the parts of one node, and return the position of its result."""

        def add(kind: str, *positions: int) -> int:
            return self._add(Part(kind, positions), node)

        match node:
            case ast.Name():
                return self._add(Part(NAME, name=self._source(node)), node)
            case ast.Attribute(owner):
                name = f"{self._source(owner)}.{self._source(node).rpartition('.')[2].strip()}"
                return self._add(Part(NAME, name=name), node)
            case ast.Constant(value=int() | float() as value):
                if abs(value) > 1e30:
                    raise self._mistake(Code.BAD_VALUE, node, "this number is too large", "write at most 1e30")
                return self._add(Part(CONSTANT, numbers=(float(value),)), node)
            case ast.Subscript(slice=index):
                return self._add(Part(INDEX, tuple(operands), picks=self._index(index)), node)
            case ast.BinOp(op=operator):
                return add(_INFIX[type(operator)], *operands)
            case ast.UnaryOp(op=ast.UAdd()):
                return operands[0]
            case ast.UnaryOp(op=operator):
                return add(_PREFIX[type(operator)], *operands)
            case ast.Call():
                return self._call(node, operands)
            case ast.Compare(ops=operators):
                comparisons = []
                for comparison, left, right in zip(operators, operands, operands[1:], strict=False):
                    sign = type(comparison)
                    if sign in _MIRRORED:
                        comparisons.append(add(_MIRRORED[sign], right, left))
                    else:
                        comparisons.append(add(_COMPARISONS[sign], left, right))
                return reduce(partial(add, "and"), comparisons)
            case ast.BoolOp(ast.And()):
                return reduce(partial(add, "and"), operands)
            case ast.BoolOp(ast.Or()):
                return reduce(partial(add, "or"), operands)
        return add(JOIN, *operands)

    def _call(self, call: ast.Call, operands: list[int]) -> int:
        key = self._function(call)
        row = FUNCTIONS.get(key)
        if not isinstance(row, Shorthand):
            sizes = tuple(map(self._size, call.args[len(operands) :]))
            return self._add(Part(key, tuple(operands), numbers=sizes), call)

        arguments = dict(zip(row.arguments.split(", "), operands, strict=True))
        positions: list[int] = []  # where each part of the shorthand's own expression has gone
        for part in parse(row.expression):
            if part.kind == NAME and part.name in arguments:
                positions.append(arguments[part.name])
            else:
                moved = tuple(positions[operand] for operand in part.operands)
                positions.append(self._add(part._replace(operands=moved), call))
        return positions[-1]

    def _size(self, node: ast.expr) -> int:
        if isinstance(node, ast.Constant) and type(node.value) is int and 0 < node.value < 2**31:
            return node.value
        hint = "write one such as 3; [a, b] joins several values into one"
        raise self._mistake(Code.SYNTAX, node, "this argument is a size, which is a plain whole number above 0", hint)

    def _index(self, node: ast.expr) -> int | slice:
        if not isinstance(node, ast.Slice):
            return self._whole_number(node)
        start, stop, step = (end and self._whole_number(end) for end in (node.lower, node.upper, node.step))
        if step == 0:
            raise self._mistake(Code.BAD_VALUE, node, "a slice cannot have a step of 0", "leave the step out")
        return slice(start, stop, step)

    def _whole_number(self, node: ast.expr) -> int:
        match node:
            case ast.Constant(value=int() as value) if type(value) is int and value < 2**31:
                return value
            case ast.UnaryOp(ast.USub(), ast.Constant(value=int() as value)) if type(value) is int and value < 2**31:
                return -value
        hint = "write x[2] or x[1:3]; for several, [x[0], x[2]]"
        raise self._mistake(Code.SYNTAX, node, "an index is a plain whole number, or a slice of those", hint)

    def _add(self, part: Part, node: ast.expr) -> int:
        self._parts.append(part._replace(span=self._span(node)))
        return len(self._parts) - 1

    def _span(self, node: ast.expr | ast.keyword) -> Span:
        """Python counts the bytes of UTF-8, and a span counts characters."""
        start, end = (len(self._text.encode()[:offset].decode()) for offset in (node.col_offset, node.end_col_offset))
        return self._indent + start, self._indent + end

    def _source(self, node: ast.expr) -> str:
        """A name is taken from the text, since Python would normalize its letters."""
        start, end = self._span(node)
        return self._text[start - self._indent : end - self._indent]

    def _mistake(self, code: Code, node: ast.expr | ast.keyword, message: str, hint: str) -> Mistake:
        return Mistake(code, message, hint, span=self._span(node))
