"""The group-level terms of a formula, in lme4's notation: (1 + x | g)."""

import re
from typing import NamedTuple

from shrinkzoo.errors import InputError

_QUOTED = r"""`[^`]*`|'[^']*'|"[^"]*\""""
_FACTOR = re.compile(r"\s*(?:(?:C|factor)\(\s*)?(?:`([^`]+)`|([\w.]+))(?:\s*\))?\s*")


class Bar(NamedTuple):
    effects: str  # as a formula
    factors: tuple[str, ...]  # the columns whose combinations are the groups
    correlated: bool


def split_bars(text: str) -> tuple[str, list[Bar]]:
    """The formula without its group-level terms, and those."""
    masked = re.sub(_QUOTED, lambda quoted: "_" * len(quoted[0]), text)
    start = masked.find("~") + 1
    if "|" not in masked[start:]:
        return text, []
    population = []
    bars = []
    for part in _summands(masked, start):
        if "|" in masked[part]:
            bars += _read(text[part], masked[part])
        else:
            population.append(text[part])
    return text[:start] + ("".join(population).strip() or "1"), bars


def mentions(formula: str, name: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", formula))


def label_columns(formula: str) -> list[str]:
    """The grouping factors that are no predictors as well, so that their values are only names."""
    population, bars = split_bars(formula)
    predictors = " + ".join([population, *(bar.effects for bar in bars)])
    factors = dict.fromkeys(name for bar in bars for name in bar.factors)
    return [name for name in factors if not mentions(predictors, name)]


def _summands(masked: str, start: int) -> list[slice]:
    """Each with its sign."""
    starts = [start]
    depth = 0
    for place in range(start, len(masked)):
        depth += (masked[place] in "({[") - (masked[place] in ")}]")
        if depth == 0 and masked[place] in "+-":
            starts.append(place)
    return list(map(slice, starts, [*starts[1:], len(masked)]))


def _read(text: str, masked: str) -> list[Bar]:
    """A term for each level of any nesting."""
    match = re.fullmatch(r"\s*\+?\s*\(([^|]*[^|\s][^|]*)(\|\|?)([^|]+)\)\s*", masked)
    if match is None or match[1].count("(") != match[1].count(")"):
        raise InputError(
            f"Cannot read {text.strip(' +')[:200]!r} in the formula. A group-level term is added "
            "in parentheses of its own, as in x + (1 + x | g)."
        )
    effects = text[slice(*match.span(1))]
    factors: list[str] = []
    bars = []
    for piece in re.finditer(r"([^:/]*)([:/]|$)", match[3]):
        name = _FACTOR.fullmatch(text[match.start(3) :][slice(*piece.span(1))])
        if name is None:
            raise InputError(
                f"After the bar in {text.strip(' +')[:200]} comes a column, a/b for b nested in a, "
                "or a:b for their combinations. Crossed groups are (1 | a) + (1 | b)."
            )
        factors.append(name[1] or name[2])
        if piece[2] != ":":
            bars.append(Bar(effects, tuple(dict.fromkeys(factors)), match[2] == "|"))
        if not piece[2]:
            break
    return bars
