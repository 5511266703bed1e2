"""From the records of earlier formats to the newest. Their arrays need no change."""

from typing import Any

import numpy as np

from shrinkzoo.analysis.io import schema
from shrinkzoo.analysis.io.records import write_checks
from shrinkzoo.analysis.setup import Setup
from shrinkzoo.analysis.summary import watch
from shrinkzoo.inference import Gibbs, Nuts
from shrinkzoo.inference.base import Checks
from shrinkzoo.inference.engine.mixing import measure_mixing
from shrinkzoo.inference.mcmc.diagnostics import Tally, diagnose_chains
from shrinkzoo.inference.optim.diagnostics import POINT_CAVEAT, Trajectory
from shrinkzoo.models.arrays import Arrays
from shrinkzoo.models.rows import Rows

# Keys were added within versions 1 and 2. These are what a file means that lacks one.
_SETUP_DEFAULTS: dict[str, Any] = {
    "confidence": 1.0,
    "bag_column": None,
    "offset_column": None,
    "size": 1.0,
    "baseline": 0.0,
    "reading": None,
    "standardize": True,
    "streamed": 0,
    "updates": 0,
    "unseen": [],
}
_RUN_DEFAULTS: dict[str, Any] = {
    "chains": None,
    "divergences": 0,
    "thin": 1,
    "precedence": 1,
    "unsettled": None,
    "loss": [],
    "point": False,
    "exact": False,
    "caveat": None,
    "separate": False,
    "has_sds": True,
}


def migrate_setup(saved: Any, version: int) -> schema.Setup:
    if version == 1:
        saved = _setup_from_1(saved)
    if version <= 2:
        saved = _setup_from_2(saved)
    if version <= 3:
        saved = _setup_from_3(saved)
    if version <= 5:
        saved = _setup_from_5(saved)
    if version <= 6:
        saved = _setup_from_6(saved)
    return saved


def migrate_provenance(
    saved: Any, version: int, setup: Setup, rows: Rows, draws: Arrays, statistics: Arrays
) -> schema.Provenance:
    """Up to version 2, a method's checks were worked out from the draws whenever they were read."""
    saved = saved | {"run": {"mixture": False} | saved["run"]}
    if version >= 3:
        checks = {"ess_tail": None, "discrepancy": None} | saved["run"]["checks"]
        return saved | {"run": saved["run"] | {"checks": checks}}
    saved = {"pruning": None, "version": None} | saved
    run = _RUN_DEFAULTS | saved["run"]
    if saved["pruning"]:
        checks = _checks_before_pruning(saved["pruning"]["checks"], setup)
    elif run["sampled"]:
        checks = write_checks(_check_chains(run, setup, rows, draws, statistics))
    else:
        checks = write_checks(_check_optimizer(run, setup, draws, statistics))
    return saved | {"run": run | {"checks": checks}}


def _setup_from_1(saved: Any) -> Any:
    """Its inputs were plain numbers with no missing values."""
    features = saved["features"]
    names = features["names"]
    recipe = {
        "terms": [{name: "number"} for name in names],
        "means": dict(zip(names, features["centre"], strict=True)),
        "categories": {},
        "expressions": {},
        "strict": True,
    }
    places = list(range(len(names)))
    return saved | {
        "features": features | {"recipe": recipe, "kept": places, "terms": places},
        "standardize": any(scale != 1 for scale in features["scale"]),
    }


def _setup_from_2(saved: Any) -> Any:
    """Its fingerprint hashed the names of classes, and is of no more use.

    The exception is a prior with a function among its options, of which it is the only trace.
    """
    code = saved["fingerprint"] if "<function>" in saved["prior"] else None
    features = {"constants": {}} | saved["features"]
    return _SETUP_DEFAULTS | saved | {"features": features, "prior_code": code}


def _setup_from_3(saved: Any) -> Any:
    """It fills missing values with means, and its prior is on treatment-coded categories."""
    features = saved["features"]
    recipe = features["recipe"] | {"imputer": None, "cells": []}
    return saved | {"features": features | {"recipe": recipe}, "level_scales": []}


def _setup_from_5(saved: Any) -> Any:
    """Its response is y alone, and it has no groups of rows or of columns."""
    added = {"group_terms": {}, "column_groups": {}, "response": ["y"], "response_columns": {}}
    return saved | added


def _setup_from_6(saved: Any) -> Any:
    """It has only the encoded predictors, and neither the outcome's name nor the formula."""
    return saved | {"source_columns": [], "outcome_name": None, "formula": None}


def _checks_before_pruning(diagnostics: Any, setup: Setup) -> schema.Checks:
    """Those were kept with the problems that are not the method's own."""
    problems = [
        text
        for text in diagnostics["problems"]
        if text not in setup.caveats and not text.startswith("The likelihood is tempered")
    ]
    return diagnostics | {"problems": problems, "ess_tail": None, "discrepancy": None}


def _check_chains(run: Any, setup: Setup, rows: Rows, draws: Arrays, statistics: Arrays) -> Checks:
    sampler = Nuts if "energy" in statistics else Gibbs
    chains, kept = statistics["diverging"].shape
    tally = Tally(chains, run["steps"], kept * run["thin"], run["divergences"], run["chains"])
    watched = watch(draws, setup, rows)
    mixing = measure_mixing(*watched.parts)
    # It keeps the verdict that it had, in which the tails played no part.
    mixing = mixing._replace(ess_tail=np.full_like(mixing.ess, np.nan))
    return diagnose_chains(sampler().remedies(setup.prior.resolve()), tally, watched.names, mixing)


def _check_optimizer(run: Any, setup: Setup, draws: Arrays, statistics: Arrays) -> Checks:
    trajectory = Trajectory(run["steps"], run["loss"], run["unsettled"])
    count = draws[setup.model.arrays[0]].shape[1]
    if run["point"]:
        return trajectory.checks(count, POINT_CAVEAT)
    if run["caveat"] or run["exact"]:
        return trajectory.checks(count, run["caveat"])
    return trajectory.variational_checks(count, statistics.get("log_ratio"), bool(setup.streamed))
