"""The arithmetic inside a formula, such as log(dose) or poly(age, 2).

It is interpreted from a short list of operations and never evaluated, since a saved fit holds it.
"""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple
from unicodedata import is_normalized

import numpy as np

from shrinkzoo.data.design import transforms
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
_MAX_DEGREE = 50
_SPELLED_HERE = {  # functions of R and patsy
    **dict.fromkeys(("factor", "as.factor", "as_factor"), "Write C(column)."),
    "relevel": 'Write C(column, Treatment("level")).',
    "C": 'C takes a column, and perhaps its reference level as Treatment("level").',
    **dict.fromkeys(
        ("te", "ns", "cr", "rcs"), "That spline is not offered; s(x) and bs(x, df=5) are."
    ),
    "offset": "Give it as offset= (--offset).",
    "standardize": "Write scale(column).",
    "Q": "A name with spaces or signs goes in `backticks`.",
}


class Wrapped(NamedTuple):
    """C(column), or C(column, Treatment(reference))."""

    column: str
    reference: object = None


class _Training(NamedTuple):
    weights: np.ndarray
    missing: Mapping[str, np.ndarray]  # by column


def escape(text: str) -> str:
    """Letters in ASCII, since Python reads µ in a name as μ, and formulaic stumbles on m²."""

    def stand_in(match: re.Match[str]) -> str:
        is_letter = match[0].isalnum() or f"a{match[0]}".isidentifier()
        return f"_u{ord(match[0]):x}u_" if is_letter else match[0]

    return re.sub(r"[^\x00-\x7f]", stand_in, text)


def unescape(text: str) -> str:
    return re.sub("_u([0-9a-f]{2,5})u_", lambda match: chr(int(match[1], 16)), text)


class Expression:
    """One factor of a formula that is computed from columns."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._quoted: dict[str, str] = {}  # the names in backticks, by their stand-ins
        source = re.sub(r"""'[^']*'|"[^"]*"|`([^`]*)`""", self._unquote, text)
        try:
            source = source if is_normalized("NFKC", source) else escape(source)
            self._root = ast.parse(source, mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise self._refusal() from None

    @property
    def columns(self) -> list[str]:
        """The columns that it reads."""
        return self._columns(self._root)

    @property
    def wrapped(self) -> Wrapped | None:
        """What it is, if it makes a column into categories. Other packages' ways are refused."""
        match self._root:
            case ast.Call(ast.Name("C"), [ast.Name(name)], []):
                return Wrapped(self._column(name))
            case ast.Call(ast.Name("C"), [ast.Name(name), coding], []) | ast.Call(
                ast.Name("C"), [ast.Name(name)], [ast.keyword("contrasts", coding)]
            ):
                return Wrapped(self._column(name), self._reference(coding))
        if self.text.partition("(")[0] in _SPELLED_HERE:
            raise self._refusal()
        return None

    @property
    def smoothed(self) -> str | None:
        """If it is s(x) or s(x, k=20): that x, as a column's name or an expression's text."""
        match self._root:
            case ast.Call(ast.Name("s"), [x], [] | [ast.keyword("k")]):
                if isinstance(x, ast.Name):
                    return self._column(x.id)
                text = unescape(ast.unparse(x))
                return re.sub(r"_quoted\d+", lambda name: f"`{self._quoted[name[0]]}`", text)
            case ast.Call(ast.Name("s")):
                raise InputError(
                    f"A formula cannot hold {self.text[:200]}. A smooth is of one predictor, and "
                    "takes only the size of its basis: s(x) or s(x, k=20)."
                )
        if any(
            isinstance(x, ast.Call) and ast.unparse(x.func) == "s" for x in ast.walk(self._root)
        ):
            raise InputError(f"In {self.text[:200]}, the smooth must be outermost.")
        return None

    def compute(
        self,
        values: Mapping[str, np.ndarray],
        state: dict[str, Any],
        weights: np.ndarray | None = None,
        missing: Mapping[str, np.ndarray] | None = None,
    ) -> np.ndarray:
        """Its values, as (rows, columns).

        Given `weights`, it first learns its `state` from the values that are not `missing`.
        """
        training = None if weights is None else _Training(weights, missing or {})
        try:
            with np.errstate(all="ignore"):
                result = np.asarray(self._compute(self._root, values, state, training), float)
        except InputError:
            raise
        except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
            raise InputError(f"Cannot compute {self.text} in the formula: {error}") from None
        if not (result.ndim and result.size):
            raise InputError(f"{self.text} in the formula uses or gives no column.")
        return result.reshape(len(result), -1)

    def _compute(
        self,
        node: ast.expr,
        values: Mapping[str, np.ndarray],
        state: dict[str, Any],
        training: _Training | None,
    ) -> np.ndarray | float:
        def inner(part: ast.expr) -> np.ndarray:
            value = np.asarray(self._compute(part, values, state, training), float)
            if value.ndim > 1:
                raise ValueError("poly, bs and s must be outermost.")
            return value

        match node:
            case ast.Constant(int() | float() as number):
                return number
            case ast.Name(name):
                return values[self._column(name)]
            case ast.UnaryOp(op, x) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](inner(x))
            case ast.BinOp(x, op, y) | ast.Compare(x, [op], [y]) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](inner(x), inner(y))
            case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("np"), name), [x, *rest], named):
                if name in _FUNCTIONS and not (rest or named):
                    return _FUNCTIONS[name](inner(x))
                if name in transforms.LEARNERS:
                    arguments = [_whole(item) for item in rest]
                    options = {str(item.arg): _whole(item.value) for item in named}
                    given = inner(x)
                    finite = np.isfinite(given)
                    key = ast.unparse(node)
                    if training and not finite.all():
                        return given  # the caller names the row
                    if training:
                        imputed = np.any([training.missing[c] for c in self._columns(x)], axis=0)
                        weights = training.weights * ~imputed
                        state[key] = transforms.learn(name, given, weights, *arguments, **options)
                    given = np.where(finite, given, 0.0)
                    result = transforms.apply(name, state[key], given, *arguments, **options)
                    return np.where(finite, np.transpose(result), np.nan).T
        raise self._refusal()

    def _columns(self, root: ast.expr) -> list[str]:
        nodes = list(ast.walk(root))
        called = {x for node in nodes if isinstance(node, ast.Call) for x in ast.walk(node.func)}
        names = (x.id for x in nodes if isinstance(x, ast.Name) and x not in called)
        return list(dict.fromkeys(map(self._column, names)))

    def _column(self, identifier: str) -> str:
        return self._quoted.get(identifier) or unescape(identifier)

    def _reference(self, coding: ast.expr) -> object:
        """The level in Treatment(level) or contr.treatment(level), if there is one."""
        call = coding if isinstance(coding, ast.Call) else ast.Call(coding, [], [])
        levels = [*call.args, *(x.value for x in call.keywords if x.arg in ("reference", "base"))]
        is_treatment = ast.unparse(call.func) in ("Treatment", "contr.treatment")
        if not (is_treatment and len(call.args) + len(call.keywords) == len(levels) <= 1):
            raise self._refusal()
        try:
            level = ast.literal_eval(levels[0]) if levels else None
        except ValueError:
            raise self._refusal() from None
        return unescape(level) if isinstance(level, str) else level

    def _unquote(self, match: re.Match[str]) -> str:
        """A Python identifier that stands for a name in backticks. Quoted text stays."""
        if match[1] is None:
            return match[0]
        name = f"_quoted{len(self._quoted)}"
        self._quoted[name] = match[1]
        return name

    def _refusal(self) -> InputError:
        known = listing([*_FUNCTIONS, "C", *transforms.LEARNERS], 20)
        advice = _SPELLED_HERE.get(self.text.partition("(")[0]) or (
            f"It may use columns, numbers, + - * / **, comparisons, {known}. Add anything else to "
            "the table as a column."
        )
        return InputError(f"A formula cannot hold {self.text[:200]}. {advice}")


def _whole(node: ast.expr) -> int:
    match node:
        case ast.Constant(int() as value) if value <= _MAX_DEGREE:
            return value
    raise ValueError(f"its options must be True, False or whole numbers up to {_MAX_DEGREE}.")
