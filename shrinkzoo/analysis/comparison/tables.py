"""A comparison's two tables. docs/comparison.md explains each column."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from shrinkzoo.analysis.comparison.assessment import Assessment
from shrinkzoo.analysis.pruning.structure import count_parameters
from shrinkzoo.analysis.selection.terms import named_terms
from shrinkzoo.analysis.summary import summarize, summary_inputs

_LEADING = ["prior", "method", "likelihood_weight", "verdict", "converged", "trusted"]
_FIGURES = [
    *("parameters", "seconds", "r_hat", "ess", "divergences", "k_hat"),
    *("elpd", "elpd_se", "pareto_k", "elpd_rank", "elpd_diff", "elpd_diff_se"),
    *("mean_error", "sd_ratio_min", "sd_ratio_max", "selection_agreement", "prediction_error"),
    *("log_evidence", "probability"),
]
_OF_DIAGNOSTICS = ("converged", "trusted", "seconds", "r_hat", "ess", "divergences", "k_hat")


def by_fit(items: list[Assessment], failures: Mapping[str, str]) -> pd.DataFrame:
    """`failures` has the reason for each fit that could not be had."""
    labels = pd.Index([*(item.label for item in items), *failures], name="fit")
    failed = {"verdict": "failed", "converged": False, "trusted": False}
    rows = [*map(_row, items), *(failed | {"reason": reason} for reason in failures.values())]
    columns = [*_LEADING, *_FIGURES, "validation", "reference", "reason"]
    table = pd.DataFrame(rows, index=labels).reindex(columns=columns)
    return table.astype(dict.fromkeys(_FIGURES, float))


def by_coefficient(items: list[Assessment]) -> pd.DataFrame:
    return pd.concat({item.label: _details(item) for item in items}, names=["fit", "coefficient"])


def _row(item: Assessment) -> dict[str, Any]:
    result = item.result
    row = {name: getattr(item.diagnostics, name) for name in _OF_DIAGNOSTICS} | {
        "prior": result.setup.prior.text,
        "method": result.provenance.method,
        "parameters": count_parameters(result),
        "likelihood_weight": result.setup.likelihood_weight,
        "verdict": item.verdict,
        "reference": item.reference,
        "reason": item.reason,
        "validation": item.validation.label,
        "elpd": item.validation.total,
        "elpd_se": item.validation.standard_error,
        "pareto_k": np.fmax.reduce(item.validation.pareto_k),
        "log_evidence": item.log_evidence,
        "probability": item.probability,
    }
    if item.standing:
        row |= dict(zip(("elpd_rank", "elpd_diff", "elpd_diff_se"), item.standing, strict=True))
    agreement = item.agreement
    if agreement:
        row |= {
            "mean_error": agreement.estimands["mean_error"].max(),
            "sd_ratio_min": agreement.estimands["sd_ratio"].min(),
            "sd_ratio_max": agreement.estimands["sd_ratio"].max(),
            "selection_agreement": agreement.selection,
            "prediction_error": agreement.prediction_error,
        }
    return row


def _details(item: Assessment) -> pd.DataFrame:
    table = summarize(item.result)
    selected = set(item.selection.columns)
    matters = [None if name is None else name in selected for name in summary_inputs(item.result)]
    table["matters"] = pd.array(matters, dtype="boolean")
    if item.result.setup.has_coefficients:
        for name in ("mean_error", "sd_ratio"):
            table[name] = item.agreement.estimands[name].to_numpy() if item.agreement else np.nan
    if item.discoveries:
        names = item.result.setup.features.names
        owners = {names[x]: term.name for term in named_terms(item.result) for x in term.places}
        by_term = item.discoveries.table().astype({"selected": "boolean"})
        terms = [name and owners.get(name) for name in summary_inputs(item.result)]
        table[by_term.columns] = by_term.reindex(terms).set_axis(table.index)
    return table
