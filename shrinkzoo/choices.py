"""Named choices: frozen objects that can be written as text, such as "horseshoe(scale=0.1)"."""

import ast
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields
from difflib import SequenceMatcher, get_close_matches
from typing import Any, ClassVar

from shrinkzoo.errors import InputError, listing, suggestion

_CALL = re.compile(r"\s*([\w-]+)\s*(\(.*\))?\s*", re.DOTALL)
_WORD = re.compile(r"[A-Za-z][\w-]*")
_CONSTANTS = {"true": True, "false": False, "none": None}


@dataclass(frozen=True, kw_only=True)
class Choice:
    """A model, likelihood, prior or method. Its fields are its options."""

    name: ClassVar[str]
    limits: ClassVar[str] = ""  # for `shrinkzoo list`: those that depend on options or on the data

    def __init_subclass__(cls) -> None:
        cls.name = cls.__dict__.get("name", cls.__name__.lower())

    def __post_init__(self) -> None:
        """Check the options."""

    def __str__(self) -> str:
        options = ", ".join(
            f"{option}={'<function>' if callable(value) else repr(value)}"
            for option, value in self.options().items()
            if value is not None
        )
        return f"{self.name}({options})" if options else self.name

    def options(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def code(self) -> str:
        """What tells apart a user's own choices with the same text: their class and functions."""
        is_built_in = type(self).__module__.startswith("shrinkzoo.")
        own = [] if is_built_in else [type(self).__qualname__]
        return " ".join(own + [repr(x) for x in self.options().values() if callable(x)])

    def check(self, rule: Callable[..., object], *options: str, **limits: Any) -> None:
        """Pass each option through `rule`, and keep the canonical value that it returns."""
        defaults = {field.name: field.default for field in fields(self)}
        for option in options:
            value = getattr(self, option)
            if value is not None or defaults[option] is not None:
                object.__setattr__(self, option, rule(f"{option} of {self.name}", value, **limits))


class Registry[T: Choice](Mapping[str, type[T]]):
    """The choices of one kind, by name."""

    def __init__(
        self, kind: str, base: type, *members: type[T], spellings: Mapping[str, str] | None = None
    ) -> None:
        """`spellings` has ours for the names that other packages use."""
        self.spellings = spellings or {}
        self.kind = kind
        self.base = base
        self._members = {member.name: member for member in members}

    def __getitem__(self, name: str) -> type[T]:
        return self._members[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def add(self, member: type[T]) -> None:
        self._members[member.name] = member

    def resolve(self, choice: object) -> T:
        """The object behind a name, a name with options, a class or an object."""
        if isinstance(choice, type) and issubclass(choice, self.base):
            choice = choice()
        if isinstance(choice, self.base):
            return choice  # type: ignore[return-value]
        if not isinstance(choice, str):
            raise InputError(f"{self.kind} must be a name or a {self.kind} object, not {choice!r}.")
        name, options = parse(choice)
        if name not in self:
            raise InputError(f"There is no {self.kind} {name!r}. {self._advice(name)}")
        known = [field.name for field in fields(self[name])]
        for option in options:
            if option not in known:
                raise InputError(f"{name} has no option {option!r}. {suggestion(option, known)}")
        return self[name](**options)

    def _advice(self, name: str) -> str:
        """A name that is merely like one of ours, as "hurdle-gamma" is, means something else."""
        if name in self.spellings:
            return f"Here it is spelled {self.spellings[name]!r}."
        slips = [x for x in get_close_matches(name, self, cutoff=0.7) if _is_slip(name, x)]
        meant = slips or [known for known in self if len(name) > 2 and known.startswith(name)]
        if meant:
            return f"Did you mean {' or '.join(map(repr, meant))}?"
        return f"It is not offered. Choose from {listing(map(repr, self), most=25)}."


def _is_slip(wrong: str, known: str) -> bool:
    """Whether a letter or two differ."""
    changes = SequenceMatcher(a=wrong, b=known).get_opcodes()
    return sum(max(a2 - a1, b2 - b1) for kind, a1, a2, b1, b2 in changes if kind != "equal") <= 2


def canonical(name: str) -> str:
    return name.strip().lower().replace("_", "-")


def is_auto(choice: object) -> bool:
    return choice is None or (isinstance(choice, str) and canonical(choice) == "auto")


def among(name: str, value: object, known: tuple[str, ...]) -> str:
    """`value` in its canonical spelling, if it is one of `known`."""
    if isinstance(value, str) and canonical(value) in known:
        return canonical(value)
    raise InputError(f"{name} cannot be {value!r}. {suggestion(value, known)}")


def parse(text: str) -> tuple[str, dict[str, Any]]:
    """Split "name(option=literal, ...)" into its parts. Nothing in it is evaluated."""
    unreadable = InputError(
        f"Cannot read {text[:200]!r}. Write a name, or a name with literal options given once "
        "each by keyword, such as horseshoe(expected_nonzero=10)."
    )
    match = _CALL.fullmatch(text)
    if match is None:
        raise unreadable
    try:
        call = ast.parse(f"choice{match[2] or '()'}", mode="eval").body
        if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name) or call.args:
            raise unreadable
        options = {item.arg.lower(): _literal(item.value) for item in call.keywords if item.arg}
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise unreadable from None
    if len(options) != len(call.keywords):
        raise unreadable
    return canonical(match[1]), options


def _literal(node: ast.expr) -> Any:
    # A shell eats quotes, so guide=full-rank is read as guide="full-rank".
    word = ast.unparse(node).replace(" - ", "-")
    if _WORD.fullmatch(word):
        return _CONSTANTS.get(word.lower(), word)
    if isinstance(node, ast.List | ast.Tuple):
        return tuple(map(_entry, node.elts))
    return ast.literal_eval(node)


def _entry(node: ast.expr) -> Any:
    """In a list, a word such as "none" is a label."""
    word = ast.unparse(node).replace(" - ", "-")
    is_label = _WORD.fullmatch(word) and not isinstance(node, ast.Constant)
    return word if is_label else _literal(node)
