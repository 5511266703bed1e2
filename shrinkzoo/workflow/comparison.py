"""`compare`: fits side by side, each judged against the reference for its own posterior."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from shrinkzoo.analysis.comparison import tables
from shrinkzoo.analysis.comparison.assessment import Assessment, Results, assess, same_footing
from shrinkzoo.analysis.comparison.evidence import ARBITRARY, is_arbitrary
from shrinkzoo.analysis.comparison.loo import Validation, leave_one_out
from shrinkzoo.analysis.comparison.stacking import by_evidence, by_stacking
from shrinkzoo.analysis.display import card
from shrinkzoo.analysis.phrases import counted
from shrinkzoo.analysis.predict.new_rows import encode_held_out
from shrinkzoo.analysis.report.labels import with_short_labels
from shrinkzoo.analysis.report.sensitivity import differ_in_prior_alone, write_sensitivity
from shrinkzoo.analysis.report.verdicts import witnesses, write_verdicts
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.choices import among
from shrinkzoo.data.io.writing import write_csv
from shrinkzoo.data.observations import Column, Observations, Table, response_of
from shrinkzoo.errors import InputError
from shrinkzoo.models.rows import Rows
from shrinkzoo.runtime.files import PathLike, replacing, require_writable
from shrinkzoo.runtime.progress import notify, progress_bar
from shrinkzoo.workflow.averaging import Average
from shrinkzoo.workflow.fit import Fit, result_of
from shrinkzoo.workflow.refit import Folds, cross_validate, recall
from shrinkzoo.workflow.target import log_evidence

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Comparison:
    """What `compare` returns. docs/comparison.md explains each column.

    Attributes:
        table: a row per fit.
        details: a row per fit and coefficient.

    Examples:
        >>> sz.compare(fits).table["elpd_rank"].to_dict()
        {'tight': 2.0, 'wide': 1.0}
    """

    def __init__(self, assessments: list[Assessment], failures: Mapping[str, str]) -> None:
        self._assessments = assessments
        self._failures = failures
        self.table = tables.by_fit(assessments, failures)
        self.details = tables.by_coefficient(assessments)

    def average(
        self,
        X: Table | None = None,
        y: Column | None = None,
        bags: Column | None = None,
        *,
        offset: Column | float | None = None,
        events: Column | int | None = None,
        trials: Column | int | None = None,
        by: Literal["auto", "evidence", "stacking"] = "auto",
    ) -> Average:
        """Model averaging: a mixture of the fits, which predicts.

        Args:
            X: held-out rows to stack by. Without them, stacking uses the comparison's
                cross-validation.
            y: their outcomes.
            bags: the id of each row's bag.
            offset: for each row.
            events: 1 or 0 for each row, if the fit is to survival times.
            trials: for each row, if the fit is binomial.
            by: "evidence" weights the models by their posterior probabilities, and "stacking" gives
                the weights that predict best. "auto" is by evidence if every fit has one that can
                be compared, and no rows are given.

        Examples:
            >>> sz.compare(fits).average(by="stacking").weights.idxmax()
            'wide'
        """
        rule = among("by", by, ("auto", "evidence", "stacking"))
        items = self._assessments
        results = {item.label: item.result for item in items}
        held_out = self._held_out(
            Observations(X, response_of(y=y, events=events, trials=trials), bags, offset=offset)
        )
        if rule == "auto":
            rule = "evidence" if _evidences_compare(items) and not held_out else "stacking"
        if rule == "stacking":
            return Average(results, by_stacking(items, held_out), rule)
        if held_out:
            raise InputError("The evidence needs no held-out rows. Leave them out, or stack.")
        return Average(results, by_evidence(items), rule)

    def save_report(
        self,
        folder: PathLike,
        X: Table | None = None,
        y: Column | None = None,
        bags: Column | None = None,
        *,
        offset: Column | float | None = None,
        events: Column | int | None = None,
        trials: Column | int | None = None,
    ) -> Path:
        """Write report.html and comparison.csv.

        Args:
            folder: where to. It is made if need be.
            X: held-out rows, on which predictions are scored.
            y: their outcomes.
            bags: the id of each row's bag.
            offset: for each row.
            events: 1 or 0 for each row, if the fit is to survival times.
            trials: for each row, if the fit is binomial.

        Returns:
            The path of the page.

        Examples:
            >>> sz.compare(fits).save_report("report").name
            'report.html'
        """
        from shrinkzoo.analysis.report.page import render

        page = require_writable(Path(folder, "report.html"))
        table = require_writable(Path(folder, "comparison.csv"))
        held_out = self._held_out(
            Observations(X, response_of(y=y, events=events, trials=trials), bags, offset=offset)
        )
        text = render(self._assessments, self._failures, self.table, held_out)
        write_csv(self.table, table)
        with replacing(page) as temporary:
            temporary.write_text(text, encoding="utf-8", errors="backslashreplace")
        return page

    def plot(
        self,
        kind: str,
        *,
        prob: float | None = None,
        top: int | None = None,
        path: PathLike | None = None,
    ) -> "Figure":
        """A Matplotlib figure, drawn as in the report. Rejected fits are faint.

        Args:
            kind: "coefficients", "marginals", or "scores" for the cross-validated ranking.
            prob: for "coefficients", that of each interval. By default 0.9.
            top: for "coefficients", the most rows to show. By default 18.
            path: a PNG, PDF or SVG file to write it to as well.

        Examples:
            >>> sz.compare(fits).plot("coefficients", top=2).axes[0].get_xlabel()
            'change in the outcome for one sd of the predictor'
        """
        from shrinkzoo.analysis.plots.kinds import plot_comparison

        options = {"prob": prob, "top": top}
        return plot_comparison(with_short_labels(self._assessments), kind, options, path)

    def __repr__(self) -> str:
        verdicts = [f"{x.label}: {x.verdict} ({x.reason})" for x in self._assessments]
        return "\n".join([*verdicts, *self._prior_sensitivity()])

    def _repr_html_(self) -> str:
        table = self.table[["verdict", "elpd_rank", "elpd_diff", "elpd_diff_se", "reason"]]
        notes = [*self._prior_sensitivity(), *write_verdicts(self._assessments).trust]
        return card(
            f"A comparison of {counted(len(table), 'fit')}", table.dropna(axis=1, how="all"), notes
        )

    def _prior_sensitivity(self) -> list[str]:
        basis = witnesses(self._assessments)
        is_of_priors = len(basis) > 1 and differ_in_prior_alone(basis)
        return write_sensitivity(self._assessments) if is_of_priors else []

    def _held_out(self, given: Observations) -> dict[FitResult, Rows] | None:
        if (given.X is None) != (given.response["y"] is None):
            raise InputError("Held-out rows need both X and y.")
        if given.X is None:
            return None
        return encode_held_out([item.result for item in self._assessments], given)


def compare(
    fits: Mapping[str, Fit],
    *,
    folds: int | None = None,
    groups: str | Column | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Comparison:
    """Check approximations against reference posteriors, and rank fits by their predictions.

    Args:
        fits: to the same rows of the outcome, as {"label": fit, ...}.
        folds: rank by K-fold cross-validation, refitting each this many times. By default it is by
            leave-one-out, which on wide data is often unreliable.
        groups: makes each fold hold out whole groups, so that the score is for a new group. It is
            the name of a grouping factor of any of the fits, or the group of each training row.
        n_jobs: how many refits to run at once, as in `fit_each`. Unless this or joblib's
            configuration says otherwise, a thread for each core, as far as memory allows.
        progress: as for `fit`.

    Examples:
        >>> quick = sz.fit(X, y, prior="horseshoe", method="vadam")
        >>> sz.compare({"gibbs": fit, "vadam": quick}).table["reference"].to_dict()
        {'gibbs': 'gibbs', 'vadam': 'gibbs'}
    """
    if not isinstance(fits, Mapping) or not fits:
        raise InputError('compare takes at least one fit, as {"label": fit, ...}.')
    labelled = {str(label): fit for label, fit in fits.items()}
    if len(labelled) < len(fits) or "" in labelled:
        raise InputError("Each fit needs a label of its own that is not empty.")
    for label, fit in labelled.items():
        if not isinstance(fit, Fit):
            raise InputError(f"{label!r} is a {type(fit).__name__}, not a fit.")
    results = {label: result_of(fit) for label, fit in labelled.items()}
    return Comparison(assess_all(results, Folds(folds, groups), n_jobs, progress), {})


def assess_all(
    results: Results, folds: Folds, n_jobs: int | None, progress: bool | None
) -> list[Assessment]:
    first = next(iter(results))
    for label, result in results.items():
        if not _same_response(result, results[first]):
            raise InputError(
                f"{label!r} and {first!r} were fitted to different rows of y, so they cannot be "
                "compared. Fit them to the same rows, in the same order."
            )
    evidences = {label: log_evidence(result) for label, result in results.items()}
    known = {label: value for label, value in evidences.items() if value is not None}
    assessments = assess(results, _validate(results, folds, n_jobs, progress), known)
    if is_arbitrary([item.result for item in assessments if item.probability is not None]):
        notify(ARBITRARY)
    return assessments


def _same_response(one: FitResult, other: FitResult) -> bool:
    ours = one.rows.response
    theirs = other.rows.response
    others = (np.array_equal(ours[x], theirs[x]) for x in ours.keys() & theirs.keys() - {"y"})
    return np.array_equal(_observed(one), _observed(other)) and all(others)


def _observed(result: FitResult) -> np.ndarray:
    setup = result.setup
    return setup.likelihood.decode(result.rows.response["y"], setup.encoding).astype(object)


def _validate(
    results: Results, folds: Folds, n_jobs: int | None, progress: bool | None
) -> dict[str, Validation]:
    groups = folds.codes((result.setup, result.rows) for result in results.values())
    if folds.count is None:
        return {label: leave_one_out(result) for label, result in results.items()}
    whole = {label: x for label, x in results.items() if not x.provenance.pruning}
    choices = {label: recall(repr(label), result) for label, result in whole.items()}
    validations = {label: Validation.blank(result) for label, result in results.items()}
    for label, (prior, method) in choices.items():
        with progress_bar(label, progress) as report:
            try:
                validations[label] = cross_validate(
                    whole[label], prior, method, int(folds.count), groups, n_jobs, report
                )
            except InputError as error:
                notify(f"{label} has no score, as a refit failed. {error}")
    return validations


def _evidences_compare(items: list[Assessment]) -> bool:
    results = [item.result for item in items]
    return (
        all(item.log_evidence is not None for item in items)
        and all(same_footing(result, results[0]) for result in results)
        and not is_arbitrary(results)
    )
