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
from shrinkzoo.analysis.selection.terms import named_terms, unshrunk_terms
from shrinkzoo.errors import InputError, not_negative, positive

FDR = 0.1
_UNTRUSTED = (
    "This fit is {}, so its selection probabilities may be wrong, and its credible sets too small "
    "or false."
)


class Discoveries(NamedTuple):
    """What a fit finds at one `negligible`. The arrays have an entry for each term."""

    names: list[str]
    probabilities: np.ndarray
    thresholds: np.ndarray
    sets: list[CredibleSet]
    is_unshrunk: np.ndarray

    def selected(self, fdr: float = FDR) -> np.ndarray:
        """The longest list of the most probable terms whose expected share of errors is in `fdr`.

        Certain terms would let any other ride along, so each must be more probable than not. An
        unshrunk term is about that probable with no effect at all, and so is judged alone.
        """
        ranked = np.sort(self.probabilities[~self.is_unshrunk])[::-1]
        rates = np.cumsum(1 - ranked) / np.arange(1, len(ranked) + 1)
        ends_tie = ranked > np.append(ranked[1:], -1)
        is_allowed = (rates <= fdr + 1e-12) & ends_tie & (ranked > min(0.5, 1 - fdr))
        least = np.where(self.is_unshrunk, 1 - fdr, ranked[is_allowed].min(initial=np.inf))
        return self.probabilities >= least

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
    return as_asked(result, negligible).table(fdr)


def credible_sets(
    result: FitResult, coverage: float, purity: float, negligible: float | None
) -> pd.DataFrame:
    return as_asked(result, negligible, coverage, purity).sets_table()


def as_asked(
    result: FitResult,
    negligible: float | None,
    coverage: float = COVERAGE,
    purity: float = PURITY,
    stacklevel: int = 3,
) -> Discoveries:
    """With a warning unless the fit is trusted. `stacklevel` counts from the caller."""
    coverage = positive("coverage", coverage, below=1)
    if not_negative("purity", purity) > 1:
        raise InputError(f"purity is a correlation, from 0 to 1, but is {purity!r}.")
    if negligible is not None:
        negligible = not_negative("negligible", negligible)
    diagnostics = diagnose(result)
    if not diagnostics.trusted:
        message = _UNTRUSTED.format(describe_trust(diagnostics))
        warnings.warn(" ".join([message, *diagnostics.problems]), stacklevel=stacklevel + 1)
    if (negligible, coverage, purity) == (None, COVERAGE, PURITY):
        return discoveries(result)
    return _discover(result, negligible, coverage, purity)


def _discover(
    result: FitResult, negligible: float | None, coverage: float, purity: float
) -> Discoveries:
    names = [term.name for term in named_terms(result)]
    if not names:
        return Discoveries([], np.zeros(0), np.zeros(0), [], np.zeros(0, bool))
    found = Exceedance.of(Sizes.of(result), negligible)
    sets = find_sets(found, coverage, purity)
    return Discoveries(names, found.probabilities, found.thresholds, sets, unshrunk_terms(result))
