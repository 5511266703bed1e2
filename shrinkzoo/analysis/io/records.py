"""Between the saved record and the classes in memory, a field at a time."""

from shrinkzoo.analysis.io import schema
from shrinkzoo.analysis.result import Provenance, Pruning
from shrinkzoo.analysis.setup import Origin, PriorRecord, Setup
from shrinkzoo.data.design.categories import Category
from shrinkzoo.data.design.empty_cells import Cells
from shrinkzoo.data.design.encoder import Features
from shrinkzoo.data.design.group_terms import GroupTerm
from shrinkzoo.data.design.imputation import Imputer
from shrinkzoo.data.design.terms import Recipe
from shrinkzoo.inference.base import Checks, Run
from shrinkzoo.models.base import Model
from shrinkzoo.models.likelihoods import LIKELIHOODS
from shrinkzoo.models.likelihoods.base import Encoding


def write_setup(setup: Setup) -> schema.Setup:
    encoding = setup.encoding
    return {
        "model": str(setup.model),
        "likelihood": str(setup.likelihood),
        "prior": setup.prior.text,
        "prior_code": setup.prior.code,
        "fixed_scale": setup.prior.fixed_scale,
        "point_mass": setup.prior.point_mass,
        "features": _write_features(setup.features),
        "outcome": {"labels": encoding.labels, "centre": encoding.centre, "scale": encoding.scale},
        "size": encoding.size,
        "baseline": encoding.baseline,
        "unshrunk": setup.unshrunk,
        "wide_scales": setup.wide_scales,
        "level_scales": setup.level_scales,
        "standardize": setup.standardize,
        "likelihood_weight": setup.likelihood_weight,
        "confidence": setup.confidence,
        "notices": setup.notices,
        "caveats": setup.caveats,
        "streamed": setup.streamed,
        "updates": setup.updates,
        "unseen": setup.unseen,
        "group_terms": {name: _write_group_term(x) for name, x in setup.group_terms.items()},
        "column_groups": setup.column_groups,
        "response": list(setup.likelihood.columns),
        "response_columns": setup.origin.response_columns,
        "source_columns": setup.source_columns,
        "outcome_name": setup.origin.outcome,
        "formula": setup.origin.formula,
        "bag_column": setup.origin.bag_column,
        "offset_column": setup.origin.offset_column,
        "reading": setup.origin.reading,
    }


def read_setup(saved: schema.Setup, model: Model) -> Setup:
    """The model is the caller's to find, as no file holds a Flax module."""
    outcome = saved["outcome"]
    return Setup(
        model=model,
        likelihood=LIKELIHOODS.resolve(saved["likelihood"]).for_columns(saved["response"]),
        prior=PriorRecord(
            text=saved["prior"],
            code=saved["prior_code"],
            fixed_scale=saved["fixed_scale"],
            point_mass=saved["point_mass"],
        ),
        features=_read_features(saved["features"]),
        encoding=Encoding(
            labels=outcome["labels"],
            centre=outcome["centre"],
            scale=outcome["scale"],
            size=saved["size"],
            baseline=saved["baseline"],
        ),
        unshrunk=saved["unshrunk"],
        wide_scales=saved["wide_scales"],
        level_scales=saved["level_scales"],
        standardize=saved["standardize"],
        likelihood_weight=saved["likelihood_weight"],
        confidence=saved["confidence"],
        notices=saved["notices"],
        caveats=saved["caveats"],
        streamed=saved["streamed"],
        updates=saved["updates"],
        unseen=saved["unseen"],
        group_terms={name: _read_group_term(x) for name, x in saved["group_terms"].items()},
        column_groups=saved["column_groups"],
        source_columns=saved["source_columns"],
        origin=Origin(
            outcome=saved["outcome_name"],
            formula=saved["formula"],
            response_columns=saved["response_columns"],
            bag_column=saved["bag_column"],
            offset_column=saved["offset_column"],
            reading=saved["reading"],
        ),
    )


def write_provenance(provenance: Provenance) -> schema.Provenance:
    run = provenance.run
    pruning: schema.Pruning | None = None
    if provenance.pruning:
        pruning = {
            "rule": provenance.pruning.rule,
            "num_parameters": provenance.pruning.num_parameters,
        }
    return {
        "method": provenance.method,
        "seed": provenance.seed,
        "device": provenance.device,
        "seconds": provenance.seconds,
        "version": provenance.version,
        "run": {
            "checks": write_checks(run.checks),
            "sampled": run.sampled,
            "exact": run.exact,
            "precedence": run.precedence,
            "point": run.point,
            "separate": run.separate,
            "mixture": run.mixture,
            "has_sds": run.has_sds,
            "loss": [[step, loss] for step, loss in run.loss],
        },
        "pruning": pruning,
    }


def read_provenance(saved: schema.Provenance) -> Provenance:
    run = saved["run"]
    pruning = saved["pruning"]
    return Provenance(
        method=saved["method"],
        seed=saved["seed"],
        device=saved["device"],
        seconds=saved["seconds"],
        version=saved["version"],
        run=Run(
            checks=_read_checks(run["checks"]),
            sampled=run["sampled"],
            exact=run["exact"],
            precedence=run["precedence"],
            point=run["point"],
            separate=run["separate"],
            mixture=run["mixture"],
            has_sds=run["has_sds"],
            loss=[(int(step), loss) for step, loss in run["loss"]],
        ),
        pruning=None if pruning is None else Pruning(pruning["rule"], pruning["num_parameters"]),
    )


def write_checks(checks: Checks) -> schema.Checks:
    return {
        "converged": checks.converged,
        "problems": list(checks.problems),
        "steps": checks.steps,
        "draws": checks.draws,
        "r_hat": checks.r_hat,
        "ess": checks.ess,
        "divergences": checks.divergences,
        "chains": checks.chains,
        "chain_method": checks.chain_method,
        "k_hat": checks.k_hat,
        "ess_tail": checks.ess_tail,
        "discrepancy": checks.discrepancy,
    }


def _read_checks(saved: schema.Checks) -> Checks:
    return Checks(
        converged=saved["converged"],
        problems=tuple(saved["problems"]),
        steps=saved["steps"],
        draws=saved["draws"],
        r_hat=saved["r_hat"],
        ess=saved["ess"],
        divergences=saved["divergences"],
        chains=saved["chains"],
        chain_method=saved["chain_method"],
        k_hat=saved["k_hat"],
        ess_tail=saved["ess_tail"],
        discrepancy=saved["discrepancy"],
    )


def _write_features(features: Features) -> schema.Features:
    recipe = features.recipe
    return {
        "columns": features.columns,
        "named": features.named,
        "recipe": {
            "terms": recipe.terms,
            "means": recipe.means,
            "categories": {
                name: {"levels": x.levels, "shares": x.shares, "reference": x.reference}
                for name, x in recipe.categories.items()
            },
            "expressions": recipe.expressions,
            "strict": recipe.strict,
            "imputer": _write_imputer(recipe.imputer) if recipe.imputer else None,
            "cells": [{"factors": x.factors, "seen": x.seen} for x in recipe.cells],
        },
        "kept": features.kept,
        "names": features.names,
        "terms": features.terms,
        "centre": features.centre,
        "scale": features.scale,
        "constants": features.constants,
    }


def _read_features(saved: schema.Features) -> Features:
    recipe = saved["recipe"]
    return Features(
        columns=saved["columns"],
        named=saved["named"],
        recipe=Recipe(
            terms=recipe["terms"],
            means=recipe["means"],
            categories={
                name: Category(levels=x["levels"], shares=x["shares"], reference=x["reference"])
                for name, x in recipe["categories"].items()
            },
            expressions=recipe["expressions"],
            strict=recipe["strict"],
            imputer=_read_imputer(recipe["imputer"]) if recipe["imputer"] else None,
            cells=[Cells(factors=x["factors"], seen=x["seen"]) for x in recipe["cells"]],
        ),
        kept=saved["kept"],
        names=saved["names"],
        terms=saved["terms"],
        centre=saved["centre"],
        scale=saved["scale"],
        constants=saved["constants"],
    )


def _write_group_term(term: GroupTerm) -> schema.GroupTerm:
    return {
        "factors": term.factors,
        "levels": term.levels,
        "intercept": term.intercept,
        "slopes": _write_features(term.slopes) if term.slopes else None,
        "correlated": term.correlated,
    }


def _read_group_term(saved: schema.GroupTerm) -> GroupTerm:
    return GroupTerm(
        factors=saved["factors"],
        levels=saved["levels"],
        intercept=saved["intercept"],
        slopes=_read_features(saved["slopes"]) if saved["slopes"] else None,
        correlated=saved["correlated"],
    )


def _write_imputer(imputer: Imputer) -> schema.Imputer:
    return {
        "columns": imputer.columns,
        "levels": imputer.levels,
        "centre": imputer.centre,
        "scale": imputer.scale,
        "lowest": imputer.lowest,
        "highest": imputer.highest,
        "parents": imputer.parents,
        "slopes": imputer.slopes,
        "intercepts": imputer.intercepts,
        "variances": imputer.variances,
    }


def _read_imputer(saved: schema.Imputer) -> Imputer:
    return Imputer(
        columns=saved["columns"],
        levels=saved["levels"],
        centre=saved["centre"],
        scale=saved["scale"],
        lowest=saved["lowest"],
        highest=saved["highest"],
        parents=saved["parents"],
        slopes=saved["slopes"],
        intercepts=saved["intercepts"],
        variances=saved["variances"],
    )
