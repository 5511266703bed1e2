"""`compare`: fits side by side, each judged against the ground truth of its own posterior."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shrinkzoo.analysis.comparison.assessment import Assessment, assess, same_footing
from shrinkzoo.analysis.comparison.evidence import ARBITRARY, is_arbitrary
from shrinkzoo.analysis.comparison.loo import Validation, leave_one_out
from shrinkzoo.analysis.comparison.stacking import by_evidence, by_stacking
from shrinkzoo.choices import among
from shrinkzoo.data.io.writing import write_csv
from shrinkzoo.errors import InputError
from shrinkzoo.runtime.files import PathLike, replacing, require_writable
from shrinkzoo.runtime.progress import notify, progress_bar
from shrinkzoo.workflow.averaging import Average
from shrinkzoo.workflow.fit import Fit
from shrinkzoo.workflow.folds import check_folds, cross_validate, recall
from shrinkzoo.workflow.frontier import Scored, encode_for

_FIGURES = [
    *("parameters", "seconds", "r_hat", "ess", "divergences", "k_hat"),
    *("elpd", "elpd_se", "pareto_k", "elpd_rank", "elpd_diff", "elpd_diff_se"),
    *("mean_error", "sd_ratio_min", "sd_ratio_max", "selection_agreement", "prediction_error"),
    *("log_evidence", "probability"),
]


class Comparison:
    """What `compare` returns. docs/comparison.md explains each column.

    Attributes:
        table: a row per fit.
        details: a row per fit and coefficient.
    """

    def __init__(self, assessments: list[Assessment], failures: Mapping[str, str]) -> None:
        self._assessments, self._failures = assessments, failures
        labels = pd.Index([*(item.label for item in assessments), *failures], name="fit")
        columns = [
            "prior",
            "method",
            "likelihood_weight",
            "verdict",
            "converged",
            "trusted",
            *_FIGURES,
        ]
        failed = {"verdict": "failed", "converged": False, "trusted": False}
        rows = [*map(_row, assessments), *(failed | {"reason": x} for x in failures.values())]
        table = pd.DataFrame(rows, index=labels)
        self.table = table.reindex(columns=[*columns, "validation", "reference", "reason"]).astype(
            dict.fromkeys(_FIGURES, float)
        )
        by_fit = {item.label: _details(item) for item in assessments}
        self.details = pd.concat(by_fit, names=["fit", "coefficient"])

    def average(
        self,
        X: Any = None,
        y: Any = None,
        bags: Any = None,
        *,
        offset: Any = None,
        by: str = "auto",
    ) -> Average:
        """A mixture of the fits, which predicts.

        "evidence" weights the models by their probabilities. "stacking" gives the weights that
        predict best: the held-out rows X and y, or else by the comparison's cross-validation.
        "auto" is by evidence if every fit has one that can be compared, and no rows are given.
        """
        by, items = among("by", by, ("auto", "evidence", "stacking")), self._assessments
        fits = {item.label: item.fit for item in items}
        held_out = _held_out(list(fits.values()), X, y, bags, offset)
        known = [fit for fit in fits.values() if fit.log_evidence is not None]
        if by == "auto":
            fair = len(known) == len(fits) and not is_arbitrary(known)
            fair = fair and all(same_footing(fit, known[0]) for fit in known)
            by = "evidence" if fair and not held_out else "stacking"
        if by == "stacking":
            return Average(fits, by_stacking(items, held_out), by)
        if held_out:
            raise InputError("The evidence needs no held-out rows. Leave them out, or stack.")
        return Average(fits, by_evidence(items), by)

    def save_report(
        self,
        folder: PathLike,
        X: Any = None,
        y: Any = None,
        bags: Any = None,
        *,
        offset: Any = None,
    ) -> Path:
        """Write report.html and comparison.csv in `folder`, and return the path of the page.

        X, y, bags and offset are held-out rows, on which the frontier and calibration are drawn.
        """
        from shrinkzoo.analysis.report.page import render

        page, table = (require_writable(Path(folder, x)) for x in ("report.html", "comparison.csv"))
        held_out = _held_out([item.fit for item in self._assessments], X, y, bags, offset)
        text = render(self._assessments, self._failures, self.table, held_out)
        write_csv(self.table, table)
        with replacing(page) as temporary:
            temporary.write_text(text, encoding="utf-8", errors="backslashreplace")
        return page

    def __repr__(self) -> str:
        return "\n".join(f"{x.label}: {x.verdict} ({x.reason})" for x in self._assessments)


def compare(
    fits: Mapping[str, Fit],
    *,
    folds: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Comparison:
    """Compare fits to the same rows of y, given as {"label": fit, ...}.

    Predictions are ranked by leave-one-out, which on wide data is often unreliable. With `folds`,
    every fit is instead refitted that many times, for K-fold cross-validation. Those refits run
    as in `fit_each`, `n_jobs` at a time.
    """
    if not isinstance(fits, Mapping) or not fits:
        raise InputError('compare takes at least one fit, as {"label": fit, ...}.')
    labelled = {str(label): fit for label, fit in fits.items()}
    if len(labelled) < len(fits) or "" in labelled:
        raise InputError("Each fit needs a label of its own that is not empty.")
    first = next(iter(labelled))
    for label, fit in labelled.items():
        if not isinstance(fit, Fit):
            raise InputError(f"{label!r} is a {type(fit).__name__}, not a fit.")
        if not np.array_equal(_observed(fit), _observed(labelled[first])):
            raise InputError(
                f"{label!r} and {first!r} were fitted to different rows of y, so they cannot be "
                "compared. Fit them to the same rows, in the same order."
            )
    assessments = assess(labelled, _validate(labelled, folds, n_jobs, progress))
    if is_arbitrary([item.fit for item in assessments if item.probability is not None]):
        notify(ARBITRARY)
    return Comparison(assessments, {})


def _held_out(fits: list[Fit], X: Any, y: Any, bags: Any, offset: Any) -> dict[Fit, Scored] | None:
    if (X is None) != (y is None):
        raise InputError("Held-out rows need both X and y.")
    return None if X is None else encode_for(fits, X, y, bags, offset)


def _validate(
    fits: dict[str, Fit], folds: int | None, n_jobs: int | None, progress: bool | None
) -> dict[str, Validation]:
    if folds is None:
        return {label: leave_one_out(fit) for label, fit in fits.items()}
    for fit in fits.values():
        folds = check_folds(fit._training, folds)
    choices = {
        label: recall(repr(label), fit) for label, fit in fits.items() if not fit._source.pruning
    }
    validations = {label: Validation.blank(fits[label]) for label in fits.keys() - choices}
    for label in choices:
        with progress_bar(label, progress) as report:
            try:
                validations[label] = cross_validate(
                    fits[label], *choices[label], folds, n_jobs, report
                )
            except InputError as error:
                notify(f"{label} has no score, as a refit failed. {error}")
                validations[label] = Validation.blank(fits[label])
    return validations


def _observed(fit: Fit) -> np.ndarray:
    outcome, y = fit._setup.outcome, fit._training.y
    return (outcome.decode(y) if outcome.labels else y).astype(object)


def _row(item: Assessment) -> dict[str, Any]:
    own = ("converged", "trusted", "seconds", "r_hat", "ess", "divergences", "k_hat")
    row = {name: getattr(item.fit.diagnostics, name) for name in own} | {
        "prior": item.fit.prior,
        "method": item.fit.method,
        "parameters": item.fit.num_parameters,
        "likelihood_weight": item.fit._setup.likelihood_weight,
        "verdict": item.verdict,
        "reference": item.reference,
        "reason": item.reason,
        "validation": None if np.isnan(item.validation.total) else item.validation.name,
        "elpd": item.validation.total,
        "elpd_se": item.validation.standard_error,
        "pareto_k": np.fmax.reduce(item.validation.pareto_k),
        "log_evidence": item.fit.log_evidence,
        "probability": item.probability,
    }
    if item.standing:
        row |= dict(zip(("elpd_rank", "elpd_diff", "elpd_diff_se"), item.standing, strict=True))
    if agreement := item.agreement:
        row |= {
            "mean_error": agreement.coefficients["mean_error"].max(),
            "sd_ratio_min": agreement.coefficients["sd_ratio"].min(),
            "sd_ratio_max": agreement.coefficients["sd_ratio"].max(),
            "selection_agreement": agreement.selection,
            "prediction_error": agreement.prediction_error,
        }
    return row


def _details(item: Assessment) -> pd.DataFrame:
    table, names = item.fit.summary(), item.fit._setup.features.names
    if not item.fit._setup.model.identified:
        return table.assign(
            matters=pd.array(table.index.isin(item.selection.columns), dtype="boolean")
        )
    outputs = item.fit._coefficients.num_weights // max(1, len(names))
    matters = np.repeat(np.isin(names, item.selection.columns), outputs).tolist()
    table["matters"] = pd.array(matters + [None] * (len(table) - len(matters)), dtype="boolean")
    for name in ("mean_error", "sd_ratio"):
        table[name] = item.agreement.coefficients[name].to_numpy() if item.agreement else np.nan
    return table
