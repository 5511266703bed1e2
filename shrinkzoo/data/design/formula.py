"""A formula's terms, by formulaic's grammar."""

from itertools import pairwise
from math import prod
from typing import TYPE_CHECKING, NamedTuple

from shrinkzoo.data.design.expressions import Expression
from shrinkzoo.errors import InputError, suggestion

if TYPE_CHECKING:
    from formulaic.parser.types import Term

_MAX_PRODUCTS = 1_000_000


class Formula(NamedTuple):
    terms: list[list[str]]  # each is a product of columns and expressions
    expressions: dict[str, Expression]
    categories: list[str]  # the columns that it wraps in C()
    intercept: bool

    @property
    def columns(self) -> list[str]:
        """The columns that it reads, in order of first use."""
        factors = (factor for term in self.terms for factor in term)
        named = (self.expressions[x].columns if x in self.expressions else [x] for x in factors)
        return list(dict.fromkeys(name for names in named for name in names))


def parse_formula(text: object, columns: list[str], usable: list[str], y_name: object) -> Formula:
    """The formula, checked against the table's `columns`. A dot stands for the `usable` ones."""
    if not isinstance(text, str):
        raise InputError(f"formula must be text such as 'a * b + poly(c, 2)', not {text!r}.")
    terms: list[list[str]] = []
    expressions: dict[str, Expression] = {}
    categories: list[str] = []
    intercept = False
    for term in _terms(text, usable, y_name):
        factors = []
        for factor in term.factors:
            name = factor.expr
            kind = factor.eval_method.value
            if kind == "literal" and str(term) != "1":
                raise InputError(f"In a formula, write a multiple as I({name} * column).")
            if kind == "python":
                expression = Expression(name)
                if expression.category:
                    name = expression.category
                    categories.append(name)
                else:
                    expressions[name] = expression
            factors.append(name)
        factors = list(dict.fromkeys(factors))
        if str(term) == "1" and kind == "literal":
            intercept = True
        elif not categories or factors not in terms:  # only C() can make two terms the same
            terms.append(factors)
    formula = Formula(terms, expressions, categories, intercept)
    known = set(columns)
    for name in (*formula.columns, *_mentioned(text, y_name)):
        if name not in known:
            raise InputError(
                f"The formula names {name!r}, which is not a column of X. "
                f"{suggestion(name, columns)} A name with spaces or signs goes in `backticks`."
            )
    return formula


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
        _vet(_tokens(text), len(usable))
        others = [name for name in usable if name != str(y_name)]
        parsed = formulaic.Formula.from_spec(
            text, context={"__formulaic_variables_available__": others}
        )
        left = getattr(parsed, "lhs", [])
        terms = list(getattr(parsed, "rhs", parsed))
        outcomes = [(x.expr, x.eval_method.value) for term in left for x in term.factors]
        used = {x.expr for term in terms for x in term.factors}
    except InputError:
        raise
    except Exception as error:  # its parser raises many kinds on odd text
        reason = str(error).partition("\n")[0]
        raise InputError(f"Cannot read the formula {text[:200]!r}: {reason}") from None
    for name, kind in outcomes:
        if kind != "lookup" or len(outcomes) > 1 or name in used or str(y_name or name) != name:
            raise InputError(
                "The left of ~ can only be the name of the outcome, or be left out, but holds "
                f"{name!r}. To transform the outcome, do so before fitting."
            )
    return terms


def _vet(tokens: list[tuple[str, str]], num_columns: int) -> None:
    """Refuse what is unsupported, what is likely a slip, and what is too large to expand."""
    operators = "".join(token for token, kind in tokens if kind == "operator")
    if "|" in operators:
        raise InputError(
            "Group-level terms such as (1|g) are not supported. For effects of g that share one "
            "learned scale, write C(g) and give a prior per='unit'."
        )
    for (name, kind), (after, _) in pairwise(tokens):
        if kind in ("name", "python") and name != "." and after in ("**", "^"):
            raise InputError(
                f"In a formula, {name}{after}2 crosses terms and so is just {name}. For a square, "
                f"write I({name}**2) or poly({name}, 2)."
            )
    if _most_products(tokens, operators, num_columns) > _MAX_PRODUCTS:
        raise InputError(
            f"The formula multiplies out to over {_MAX_PRODUCTS:,} products. Use a lower power, or "
            "fewer columns."
        )


def _most_products(tokens: list[tuple[str, str]], operators: str, num_columns: int) -> float:
    """Roughly how many products the formula has, by its powers and dots or by a chain of *."""
    dots = sum(token == "." for token, _ in tokens)
    named = sum(token != "." and kind in ("name", "python") for token, kind in tokens)
    num_factors = named + dots * num_columns
    powers = [
        min(float(power), 30)
        for (before, _), (power, _) in pairwise(tokens)
        if before in ("**", "^") and power.isdecimal()
    ]
    degree = min(max(prod(powers), dots), 30)
    crossings = 0 if "+" in operators else operators.replace("**", "").count("*")
    return max(max(num_factors, 2) ** degree, 2 ** min(crossings, 30))
