"""A formula's terms, by formulaic's grammar."""

from itertools import pairwise, takewhile
from math import prod
from typing import Any, NamedTuple

from shrinkzoo.data.design.expressions import Expression
from shrinkzoo.errors import InputError, suggestion

_MAX_PRODUCTS = 1_000_000


class Formula(NamedTuple):
    terms: list[list[str]]  # each is a product of columns and expressions
    expressions: dict[str, Expression]
    categories: list[str]  # the columns that it wraps in C()
    intercept: bool

    @property
    def columns(self) -> list[str]:
        factors = (factor for term in self.terms for factor in term)
        named = (self.expressions[x].columns if x in self.expressions else [x] for x in factors)
        return list(dict.fromkeys(name for names in named for name in names))


def parse_formula(text: Any, columns: list[str], usable: list[str], y_name: Any) -> Formula:
    """`usable` are the columns for which a dot stands."""
    if not isinstance(text, str):
        raise InputError(f"formula must be text such as 'a * b + poly(c, 2)', not {text!r}.")
    terms, expressions, categories, intercept = [], {}, [], False
    for term in _terms(text, usable, y_name):
        factors = []
        for factor in term.factors:
            name, kind = factor.expr, factor.eval_method.value
            if kind == "literal" and str(term) != "1":
                raise InputError(f"In a formula, write a multiple as I({name} * column).")
            if kind == "python" and (column := (expression := Expression(name)).category):
                categories.append(name := column)
            elif kind == "python":
                expressions[name] = expression
            factors.append(name)
        if str(term) == "1" and kind == "literal":
            intercept = True
        elif (factors := list(dict.fromkeys(factors))) not in terms or not categories:
            terms.append(factors)
    formula, known = Formula(terms, expressions, categories, intercept), set(columns)
    right = takewhile(
        lambda token: "~" not in token[0] or token[1] != "operator", _tokens(text)[::-1]
    )
    mentioned = [x for x, kind in right if kind == "name" and x not in (".", str(y_name))]
    for name in (*formula.columns, *mentioned):  # only the second has those after a minus
        if name not in known:
            raise InputError(
                f"The formula names {name!r}, which is not a column of X. "
                f"{suggestion(name, columns)} A name with spaces or signs goes in `backticks`."
            )
    return formula


def _tokens(text: str) -> list[tuple[str, str]]:
    from formulaic.parser.algos.tokenize import tokenize

    return [(x.token, x.kind.value if x.kind else "") for x in tokenize(text)]


def _terms(text: str, usable: list[str], y_name: Any) -> list[Any]:
    import formulaic

    try:
        _vet(_tokens(text), len(usable))
        others = [name for name in usable if name != str(y_name)]
        parsed: Any = formulaic.Formula.from_spec(
            text, context={"__formulaic_variables_available__": others}
        )
        left, terms = getattr(parsed, "lhs", []), list(getattr(parsed, "rhs", parsed))
        targets = [(x.expr, x.eval_method.value) for term in left for x in term.factors]
        used = {x.expr for term in terms for x in term.factors}
    except InputError:
        raise
    except Exception as error:  # its parser raises many kinds on odd text
        reason = str(error).partition("\n")[0]
        raise InputError(f"Cannot read the formula {text[:200]!r}: {reason}") from None
    for name, kind in targets:
        if kind != "lookup" or len(targets) > 1 or name in used or str(y_name or name) != name:
            raise InputError(
                f"The left of ~ can only be the name of y, or be left out, but holds {name!r}. "
                "To transform y, do so before fitting."
            )
    return terms


def _vet(tokens: list[tuple[str, str]], num_columns: int) -> None:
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
    count = sum(num_columns if x == "." else kind in ("name", "python") for x, kind in tokens)
    powers = [
        min(float(power), 30)
        for (before, _), (power, _) in pairwise(tokens)
        if before in ("**", "^") and power.isdecimal()
    ]
    dots = sum(token == "." for token, _ in tokens)
    crossed = 2 ** min(operators.replace("**", "").count("*") * ("+" not in operators), 30)
    if max(max(count, 2) ** min(max(prod(powers), dots), 30), crossed) > _MAX_PRODUCTS:
        raise InputError(
            f"The formula multiplies out to over {_MAX_PRODUCTS:,} products. Use a lower power, or "
            "fewer columns."
        )
