"""A formula's terms, by formulaic's grammar."""

import re
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple
from unicodedata import normalize

from shrinkzoo.data.design.bars import Bar, split_bars
from shrinkzoo.data.design.expressions import Expression, escape, unescape
from shrinkzoo.errors import InputError, suggestion

if TYPE_CHECKING:
    from formulaic.parser.types import Term

_MAX_PRODUCTS = 1_000_000


class Factor(NamedTuple):
    name: str  # of a column, or the text of an expression
    is_category: bool = False  # as C() makes it


class Formula(NamedTuple):
    terms: list[list[Factor]]  # each is a product
    expressions: dict[str, Expression]
    references: dict[str, object]  # the levels that Treatment() has chosen, by column
    intercept: bool
    bars: list[Bar]  # its group-level terms

    @property
    def columns(self) -> list[str]:
        """The columns that it reads, in order of first use."""
        return self._columns([factor for term in self.terms for factor in term])

    @property
    def categories(self) -> set[str]:
        """The columns that it wraps in C()."""
        return {factor.name for term in self.terms for factor in term if factor.is_category}

    @property
    def smooths(self) -> list[str]:
        """What each is of."""
        return [x.smoothed for x in self.expressions.values() if x.smoothed]

    @property
    def grouping_columns(self) -> list[str]:
        return list(dict.fromkeys(name for bar in self.bars for name in bar.factors))

    @property
    def unwrapped(self) -> list[str]:
        """The columns that it also, or only, uses as they are."""
        return self._columns([x for term in self.terms for x in term if not x.is_category])

    def _columns(self, factors: list[Factor]) -> list[str]:
        names = dict.fromkeys(factor.name for factor in factors)
        read = (self.expressions[x].columns if x in self.expressions else [x] for x in names)
        return list(dict.fromkeys(name for columns in read for name in columns))


def parse_formula(text: object, columns: list[str], usable: list[str], y_name: object) -> Formula:
    """The formula, checked against the table's `columns`. A dot stands for the `usable` ones."""
    if not isinstance(text, str):
        raise InputError(f"formula must be text such as 'a * b + poly(c, 2)', not {text!r}.")
    text, bars = split_bars(_respelled(text, columns))
    usable = [x for x in usable if not any(x in bar.factors for bar in bars)]
    terms: list[list[Factor]] = []
    expressions: dict[str, Expression] = {}
    references: dict[str, object] = {}
    intercept = False
    for term in _terms(text, usable, y_name):
        if str(term) == "1" and term.factors[0].eval_method.value == "literal":
            intercept = True
        else:
            factors = [_factor(x, expressions, references) for x in term.factors]
            terms += [*_line(factors, expressions, columns), factors]
    formula = Formula(terms, expressions, references, intercept, bars)
    if len(set(formula.smooths)) < len(formula.smooths):
        raise InputError("The formula has two smooths of one predictor. Keep one of them.")
    known = set(columns)
    for name in (*formula.columns, *formula.grouping_columns, *_mentioned(text, y_name)):
        if name not in known:
            raise InputError(
                f"The formula names {name!r}, which is not a column of X. "
                f"{suggestion(name, columns)} A name with spaces or signs goes in `backticks`."
            )
    return formula


def _factor(
    parsed: Any, expressions: dict[str, Expression], references: dict[str, object]
) -> Factor:
    """Any expression or reference level that it has is added to those given."""
    name = unescape(parsed.expr)
    kind = parsed.eval_method.value
    if kind == "literal":
        raise InputError(f"In a formula, write a multiple as I({name} * column).")
    if kind != "python" or name in expressions:
        return Factor(name)
    expression = Expression(name)
    wrapped = expression.wrapped
    if wrapped is None:
        expressions[name] = expression
        return Factor(name)
    column, level = wrapped
    if level is not None and references.setdefault(column, level) != level:
        raise InputError(
            f"The formula gives {column!r} two reference levels, {references[column]!r} and "
            f"{level!r}. Choose one, which then holds in all its terms."
        )
    return Factor(column, is_category=True)


def _line(
    factors: list[Factor], expressions: dict[str, Expression], columns: list[str]
) -> list[list[Factor]]:
    """The linear term that comes with a smooth. Any expression that it is of is added."""
    smoothed = [expressions[x.name].smoothed for x in factors if x.name in expressions]
    line = next(filter(None, smoothed), None)
    if line is None:
        return []
    if len(factors) > 1:
        raise InputError(
            f"A smooth cannot be part of an interaction. For a curve in each category, use "
            f"bs({line}, df=5) in place of s({line})."
        )
    if line not in columns and not line.isidentifier():
        expressions.setdefault(line, Expression(line))
    return [[Factor(line)]]


def _respelled(text: str, columns: list[str]) -> str:
    """With each name as its column spells it, where they differ only as µ does from μ."""
    known = set(columns)
    by_form = {normalize("NFKC", name): name for name in columns if not name.isascii()}

    def respell(match: re.Match[str]) -> str:
        name = match[0]
        return name if name in known else by_form.get(normalize("NFKC", name), name)

    return re.sub(r"(?<=`)[^`]+(?=`)|\w+", respell, text) if by_form else text


def _mentioned(text: str, y_name: object) -> list[str]:
    """The names to the right of any ~. Those after a minus are among them, though in no term."""
    names = []
    for token, kind in reversed(_tokens(text)):
        if kind == "operator" and "~" in token:
            break
        if kind == "name" and token not in (".", str(y_name)):
            names.append(token)
    return names


def _tokens(text: str) -> list[tuple[str, str]]:
    """Each token's text and kind."""
    from formulaic.parser.algos.tokenize import tokenize

    return [(x.token, x.kind.value if x.kind else "") for x in tokenize(text)]


def _terms(text: str, usable: list[str], y_name: object) -> list["Term"]:
    """The terms of the right-hand side, once any left-hand side is seen to be the outcome."""
    import formulaic

    try:
        _vet(_tokens(text))
        others = [escape(name) for name in usable if name != str(y_name)]
        context = {"__formulaic_variables_available__": others}
        tree = formulaic.parser.DefaultFormulaParser().get_ast(escape(text), context=context)
        if _most_products(tree, len(others)) > _MAX_PRODUCTS:
            raise InputError(
                f"The formula multiplies out to over {_MAX_PRODUCTS:,} products. Use a lower "
                "power, or fewer columns."
            )
        parsed = formulaic.Formula.from_spec(escape(text), context=context)
        left = getattr(parsed, "lhs", [])
        terms = list(getattr(parsed, "rhs", parsed))
        outcomes = [(unescape(x.expr), x.eval_method.value) for term in left for x in term.factors]
        used = {unescape(x.expr) for term in terms for x in term.factors}
    except InputError:
        raise
    except Exception as error:  # its parser raises many kinds on odd text
        reason = unescape(str(error).partition("\n")[0])
        raise InputError(f"Cannot read the formula {text[:200]!r}: {reason}") from None
    for name, kind in outcomes:
        if kind != "lookup" or len(outcomes) > 1 or name in used or str(y_name or name) != name:
            raise InputError(
                "The left of ~ can only be the name of the outcome, or be left out, but holds "
                f"{name!r}. To transform the outcome, do so before fitting."
            )
    return terms


def _vet(tokens: list[tuple[str, str]]) -> None:
    """Refuse what is not offered, and what is likely a slip."""
    tildes = [place for place, (x, kind) in enumerate(tokens) if kind == "operator" and "~" in x]
    for place, (token, kind) in enumerate(tokens):
        is_bar = kind == "operator" and "|" in token
        if tildes and place < tildes[0] and (is_bar or token.startswith(("Surv(", "cbind("))):
            raise InputError(
                "The left of ~ can only be the name of the outcome. Give censoring as events= "
                "(--event), the number of trials as trials= (--trials), and weights as weights= "
                "(--weights). Truncated and multivariate outcomes are not offered."
            )
    for (name, kind), (after, _) in pairwise(tokens):
        if kind in ("name", "python") and name != "." and after in ("**", "^"):
            raise InputError(
                f"In a formula, {name}{after}2 crosses terms and so is just {name}. For a square, "
                f"write I({name}**2) or poly({name}, 2)."
            )


def _most_products(tree: Any, num_columns: int) -> float:
    """A bound on the number of products that the parser would multiply out."""
    nodes = [tree]
    for node in nodes:  # without recursion, as a long sum is a deep tree
        nodes.extend(getattr(node, "args", ()))
    counts: dict[int, float] = {}
    for node in reversed(nodes):
        sizes = [counts[id(argument)] for argument in getattr(node, "args", ())]
        match getattr(getattr(node, "operator", None), "symbol", None), sizes:
            case None, _:
                count = 1.0
            case ".", _:
                count = num_columns
            case "*", [left, right]:
                count = left + right + left * right
            case ":", [left, right]:
                count = left * right
            case "**" | "^", [base, _]:
                power = str(node.args[1])
                count = base ** min(float(power), 30) if power.isdecimal() else base
            case _:
                count = sum(sizes)
        counts[id(node)] = min(count, 10.0 * _MAX_PRODUCTS)
    return counts[id(tree)]
