"""A paragraph of methods, for a paper."""

import inspect
import re

import numpy as np

from shrinkzoo.analysis.checking.checks import check_model
from shrinkzoo.analysis.comparison.assessment import Assessment
from shrinkzoo.analysis.phrases import counted, figure, rounded
from shrinkzoo.analysis.report.question import adjustments, formula, model_name
from shrinkzoo.analysis.report.sensitivity import differ_in_prior_alone
from shrinkzoo.analysis.selection.credible_sets import COVERAGE, PURITY
from shrinkzoo.analysis.selection.predictors import LEAST_RELEVANCE, PROB
from shrinkzoo.analysis.selection.tables import FDR
from shrinkzoo.analysis.setup import Setup
from shrinkzoo.errors import listing
from shrinkzoo.inference import METHODS
from shrinkzoo.version import __version__

_CITATION = re.compile(r"^\s*(\w[^()\n]*) \((\d{4})\),", re.MULTILINE)


def write_methods(basis: list[Assessment]) -> str:
    """Of the first of these fits."""
    lead = basis[0]
    sentences = [*_model(lead), *_computation(lead), *_selection(lead), _checks(lead)]
    if len(basis) > 1 and differ_in_prior_alone(basis):
        others = "; and under ".join(_prior(item.result.setup) for item in basis[1:])
        sentences.append(f"To assess sensitivity to the prior, we repeated this under {others}.")
    version = lead.result.provenance.version or __version__
    return " ".join([*sentences, f"We used shrinkzoo {version}."])


def _model(lead: Assessment) -> list[str]:
    result = lead.result
    setup = result.setup
    size = counted(setup.streamed or int(np.count_nonzero(result.rows.weights)), "row")
    extras = listing(adjustments(result))
    likelihood = setup.likelihood
    sentences = [
        f"We fitted {model_name(result)}, "
        f"{formula(result)}, to {size}, with the {likelihood.name} likelihood"
        f"{_cited(type(likelihood))}{f' and {extras}' if extras else ''}."
    ]
    if any("gap" in term.values() for term in setup.features.recipe.terms):
        how = "by regression" if setup.features.recipe.imputer else "by the mean"
        sentences.append(f"Missing predictor values were imputed {how}, and given indicators.")
    if setup.layout.shrunk.size:
        what = "coefficients" if setup.has_coefficients else "weights"
        sentences.append(
            f"{'Predictors were standardized, and the' if setup.standardize else 'The'} {what} "
            f"were given {_prior(setup)}."
        )
    if setup.unshrunk:
        sentences.append(f"A wide normal prior left {listing(setup.unshrunk, 12)} unshrunk.")
    if setup.group_terms:
        has_cor = any(term.correlated for term in setup.group_terms.values())
        sentences.append(
            "Group-level sds had half-Student-t priors"
            + (", and their correlations LKJ(1) priors." if has_cor else ".")
        )
    if setup.likelihood_weight != 1:
        sentences.append(f"The likelihood was raised to the power {setup.likelihood_weight:g}.")
    return sentences


def _prior(setup: Setup) -> str:
    options = rounded(setup.prior.text).partition("(")[2].removesuffix(")")
    options = re.sub(r"per='weight'(, )?|\.0\b|'", "", options).removesuffix(", ")
    options = options.replace("_", " ").replace("=", " = ")
    named = f"the {setup.prior.name} prior{_cited(type(setup.prior.resolve()))}"
    return f"{named}, with {options}" if options else named


def _computation(lead: Assessment) -> list[str]:
    result = lead.result
    checks = lead.diagnostics
    name = result.provenance.method.partition("(")[0]
    method = f"the {name} method{_cited(METHODS.get(name), most=1)}"
    if result.run.sampled:
        how = (
            f"We drew {checks.draws:,} posterior samples in {counted(checks.chains or 1, 'chain')} "
            f"by {method}. The largest R-hat was {checks.r_hat:.3f}, and the least bulk "
            f"effective sample size {checks.ess:,.0f}."
        )
        if "energy" in result.statistics:
            how += f" Divergent transitions numbered {checks.divergences:,}."
    elif result.run.exact:
        how = f"The posterior was computed exactly, and summarized by {checks.draws:,} draws."
    elif result.run.point:
        how = f"A point estimate was found by {method}."
    else:
        k_hat = "" if checks.k_hat is None else f", with a Pareto k-hat of {checks.k_hat:.2f}"
        how = f"The posterior was approximated by {method}{k_hat}."
        if checks.discrepancy is not None:
            how += (
                f" Importance sampling gave an effective sample size of {checks.ess:,.0f}, and "
                f"left {checks.discrepancy:.0%} of the coefficients in doubt."
            )
    sentences = [how]
    if result.provenance.pruning:
        kept = counted(result.provenance.pruning.num_parameters, "parameter")
        sentences.append(f"The fit was then pruned to {kept}.")
    if not checks.trusted:
        sentences.append("It did not pass all diagnostics of the computation.")
    return sentences


def _selection(lead: Assessment) -> list[str]:
    result = lead.result
    found = lead.discoveries
    sentences = []
    if found and found.names:
        typical = figure(np.median(found.thresholds), 2)
        sentences.append(
            "An effect counted as more than negligible if it exceeded a threshold in proportion to "
            f"its standard error: typically a change of {typical} in {result.setup.predictor_name} "
            "for one sd of the predictor. "
            f"We selected predictors at a Bayesian false discovery rate of {FDR:.0%}, "
            f"and sought {COVERAGE:.0%} credible sets of predictors with absolute correlations of "
            f"at least {PURITY:g} (Wang, Sarkar, Carbonetto & Stephens 2020)."
        )
    elif not result.setup.has_coefficients or result.run.point:
        sentences.append(
            "A predictor counted as relevant if the mean squared gradient of the prediction in it "
            f"was at least {LEAST_RELEVANCE:.0%} of the largest."
        )
    if not result.run.point:
        sentences.append(
            f"Estimates are posterior medians with equal-tailed {PROB:.0%} credible intervals."
        )
    return sentences


def _checks(lead: Assessment) -> str:
    passed = check_model(lead.result)["passed"]
    if passed.empty:
        return "No check of the model against the data applied."
    failed = listing(passed.index[~passed], 12)
    outcome = f"it failed on {failed}" if failed else "it passed all of these"
    return f"We checked the model against the data ({', '.join(passed.index)}); {outcome}."


def _cited(choice: type | None, most: int = 2) -> str:
    """The first reference in its docstring, unless it has so many that each is for a part."""
    references = inspect.cleandoc(getattr(choice, "__doc__", None) or "").partition("References:")
    found = _CITATION.findall(references[2])
    return f" ({' '.join(found[0])})" if 0 < len(found) <= most else ""
