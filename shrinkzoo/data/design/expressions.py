"""The arithmetic inside a formula, such as log(dose) or poly(age, 2).

It is interpreted from a short list of operations and never evaluated, since a saved fit holds it.
"""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from shrinkzoo.errors import InputError, listing

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {"I": operator.pos} | {
    name: getattr(np, name)
    for name in ("abs", "sqrt", "exp", "log", "log2", "log10", "log1p", "sin", "cos")
}
_LEARNED = ("center", "scale", "poly", "bs")
_MAX_DEGREE = 50


class Expression:
    """One factor of a formula that is computed from columns."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._quoted: dict[str, str] = {}  # the names in backticks, by their stand-ins
        try:
            self._root = ast.parse(re.sub("`([^`]*)`", self._unquote, text), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise self._refusal() from None

    @property
    def columns(self) -> list[str]:
        """The columns that it reads."""
        nodes = list(ast.walk(self._root))
        called = {x for node in nodes if isinstance(node, ast.Call) for x in ast.walk(node.func)}
        names = (x.id for x in nodes if isinstance(x, ast.Name) and x not in called)
        return list(dict.fromkeys(self._quoted.get(name, name) for name in names))

    @property
    def category(self) -> str | None:
        """The column, if this is C(column)."""
        match self._root:
            case ast.Call(ast.Name("C"), [ast.Name(name)], []):
                return self._quoted.get(name, name)
        return None

    def compute(self, values: Mapping[str, np.ndarray], state: dict[str, Any]) -> np.ndarray:
        """Its values, as (rows, columns). The first call puts what it learns into `state`."""
        try:
            with np.errstate(all="ignore"):
                result = np.asarray(self._compute(self._root, values, state), float)
        except InputError:
            raise
        except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
            raise InputError(f"Cannot compute {self.text} in the formula: {error}") from None
        if not (result.ndim and result.size):
            raise InputError(f"{self.text} in the formula uses or gives no column.")
        return result.reshape(len(result), -1)

    def _compute(
        self, node: ast.expr, values: Mapping[str, np.ndarray], state: dict[str, Any]
    ) -> np.ndarray | float:
        def inner(part: ast.expr) -> np.ndarray:
            value = np.asarray(self._compute(part, values, state), float)
            if value.ndim > 1:
                raise ValueError("poly and bs must be outermost.")
            return value

        match node:
            case ast.Constant(int() | float() as number):
                return number
            case ast.Name(name):
                return values[self._quoted.get(name, name)]
            case ast.UnaryOp(op, x) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](inner(x))
            case ast.BinOp(x, op, y) | ast.Compare(x, [op], [y]) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](inner(x), inner(y))
            case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("np"), name), [x, *rest], named):
                if name in _FUNCTIONS and not (rest or named):
                    return _FUNCTIONS[name](inner(x))
                if name in _LEARNED:
                    options = {str(item.arg): _whole(item.value) for item in named}
                    own = state.setdefault(ast.unparse(node), {})
                    return _learned(name, own, inner(x), *map(_whole, rest), **options)
        raise self._refusal()

    def _unquote(self, match: re.Match[str]) -> str:
        """A Python identifier that stands for a name in backticks."""
        name = f"_quoted{len(self._quoted)}"
        self._quoted[name] = match[1]
        return name

    def _refusal(self) -> InputError:
        return InputError(
            f"A formula cannot hold {self.text[:200]}. It may use columns, numbers, + - * / **, "
            f"comparisons, {listing([*_FUNCTIONS, 'C', *_LEARNED], 20)}. Add anything else to the "
            "table as a column."
        )


def _whole(node: ast.expr) -> int:
    match node:
        case ast.Constant(int() as value) if value <= _MAX_DEGREE:
            return value
    raise ValueError(f"its options must be True, False or whole numbers up to {_MAX_DEGREE}.")


def _learned(
    name: str, state: dict[str, Any], x: np.ndarray, /, *rest: int, **options: int
) -> np.ndarray:
    """`x` under one of formulaic's stateful transforms. `state` is left as plain data."""
    from formulaic import transforms

    if not np.isfinite(x).all():
        return x  # the caller names the row
    if name == "bs":
        basis = transforms.basis_spline(x, *rest, extrapolation="clip", _state=state, **options)
        return np.column_stack(list(basis.values()))
    if name == "poly" and not state and max([*rest, *options.values(), 1]) >= len(np.unique(x)):
        raise ValueError("the degree must be less than the number of distinct values.")
    result = getattr(transforms, name)(x, *rest, _state=state, **options)
    for key, value in state.items():  # poly numbers its coefficients, which JSON would spell out
        listed = [value[x] for x in sorted(value)] if isinstance(value, dict) else value
        state[key] = np.asarray(listed).tolist()
    return result
