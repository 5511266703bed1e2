"""`selection` and `credible_sets`, as the tables that the user gets."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

from shrinkzoo.analysis.diagnostics import describe_trust, diagnose
from shrinkzoo.analysis.result import FitResult, once_per_result
from shrinkzoo.analysis.selection.credible_sets import COVERAGE, PURITY, CredibleSet, find_sets
from shrinkzoo.analysis.selection.exceedance import Exceedance
from shrinkzoo.analysis.selection.sizes import Sizes
from shrinkzoo.analysis.selection.terms import named_terms
from shrinkzoo.errors import InputError, not_negative, positive

FDR = 0.1


class Discoveries(NamedTuple):
    """What a fit finds at one `negligible`. The arrays have an entry for each term."""

    names: list[str]
    probabilities: np.ndarray
    thresholds: np.ndarray
    sets: list[CredibleSet]

    def selected(self, fdr: float = FDR) -> np.ndarray:
        """The longest list of the most probable terms whose expected share of errors is in `fdr`.

        Certain terms would let any other ride along, so each must be more probable than not.
        """
        ranked = np.sort(self.probabilities)[::-1]
        rates = np.cumsum(1 - ranked) / np.arange(1, len(ranked) + 1)
        ends_tie = ranked > np.append(ranked[1:], -1)
        is_allowed = (rates <= fdr + 1e-12) & ends_tie & (ranked > min(0.5, 1 - fdr))
        return self.probabilities >= ranked[is_allowed].min(initial=np.inf)

    def table(self, fdr: float = FDR) -> pd.DataFrame:
        numbers = pd.array([None] * len(self.names), "Int64")
        for number, found in enumerate(self.sets, start=1):
            numbers[found.members] = number
        columns = {"probability": self.probabilities, "selected": self.selected(fdr)}
        table = pd.DataFrame(columns | {"set": numbers}, pd.Index(self.names, name="term"))
        table.attrs["negligible"] = float(np.median(self.thresholds)) if self.names else np.nan
        return table

    def sets_table(self) -> pd.DataFrame:
        columns = {
            "columns": pd.array([[self.names[x] for x in s.members] for s in self.sets], object),
            "probability": np.array([found.probability for found in self.sets]),
            "purity": np.array([found.purity for found in self.sets]),
        }
        return pd.DataFrame(columns, pd.RangeIndex(1, len(self.sets) + 1, name="set"))


@once_per_result
def discoveries(result: FitResult) -> Discoveries:
    """At the defaults."""
    return _discover(result, None, COVERAGE, PURITY)


def selection(result: FitResult, fdr: float, negligible: float | None) -> pd.DataFrame:
    fdr = positive("fdr", fdr, below=1)
    found = _as_asked(result, negligible, COVERAGE, PURITY)
    _warn_unless_trusted(result)
    return found.table(fdr)


def credible_sets(
    result: FitResult, coverage: float, purity: float, negligible: float | None
) -> pd.DataFrame:
    coverage = positive("coverage", coverage, below=1)
    if not_negative("purity", purity) > 1:
        raise InputError(f"purity is a correlation, from 0 to 1, but is {purity!r}.")
    found = _as_asked(result, negligible, coverage, float(purity))
    _warn_unless_trusted(result)
    return found.sets_table()


def _as_asked(
    result: FitResult, negligible: float | None, coverage: float, purity: float
) -> Discoveries:
    if negligible is not None:
        return _discover(result, not_negative("negligible", negligible), coverage, purity)
    if (coverage, purity) == (COVERAGE, PURITY):
        return discoveries(result)
    return _discover(result, None, coverage, purity)


def _discover(
    result: FitResult, negligible: float | None, coverage: float, purity: float
) -> Discoveries:
    names = [term.name for term in named_terms(result)]
    if not names:
        return Discoveries([], np.zeros(0), np.zeros(0), [])
    found = Exceedance.of(Sizes.of(result), negligible)
    sets = find_sets(found, coverage, purity)
    return Discoveries(names, found.probabilities, found.thresholds, sets)


def _warn_unless_trusted(result: FitResult) -> None:
    diagnostics = diagnose(result)
    if not diagnostics.trusted:
        message = (
            f"This fit is {describe_trust(diagnostics)}, so its selection probabilities may be "
            "wrong, and its credible sets too small or false. Confirm them with a trusted gibbs "
            "or nuts fit."
        )
        warnings.warn(" ".join([message, *diagnostics.problems]), stacklevel=4)
