"""What was asked of the data, and how well the model predicts."""

from dataclasses import replace
from itertools import compress

import numpy as np
from scipy.special import softmax

from shrinkzoo.analysis.comparison.assessment import Assessment
from shrinkzoo.analysis.phrases import counted, figure
from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.analysis.selection.terms import named_terms, unshrunk_terms
from shrinkzoo.data.design.factors import Term
from shrinkzoo.errors import listing
from shrinkzoo.models.likelihoods.mixture import Mixture
from shrinkzoo.models.rows import Rows

_SCORED_ROWS = 2000
_DRAWS = 1000
_ROUGH = " Some rows sway the fit too much for that estimate, which is likely too good."
_SCORES = {"rmse": "root mean square error"}


def write_question(lead: Assessment, held_out: Rows | None) -> dict[str, str]:
    """Short answers, by their headings."""
    result = lead.result
    setup = result.setup
    free = [term.name for term in compress(named_terms(result), unshrunk_terms(result))]
    shrunk = f" The {setup.prior.name} prior is on {'all others' if free else 'every predictor'}."
    response = setup.likelihood.describe(result.rows.counted(), setup.encoding)
    return {
        "Data": _data(result),
        "Outcome": f"{setup.outcome}: {response}.",
        "Model": f"A{model_name(result)[1:]} with the {setup.likelihood.name} likelihood.",
        "Formula": formula(result),
        "Unshrunk": f"{listing(free, 12) or 'None'}.{shrunk if setup.layout.shrunk.size else ''}",
        "Prediction": _prediction(lead, held_out),
    }


def model_name(result: FitResult) -> str:
    """With its article."""
    setup = result.setup
    if not setup.has_coefficients:
        return _network_name(result)
    kinds = ["multilevel"] * bool(setup.group_terms) + ["additive"] * bool(setup.features.smooths)
    return " ".join(["a Bayesian", *kinds, "regression"])


def _network_name(result: FitResult) -> str:
    model = result.setup.model
    channels = listing(layer.width for layer in model.layers if layer.kernel)
    widths = listing(layer.width for layer in model.layers if layer.width and not layer.kernel)
    sizes = [f"{channels} channels"] * bool(channels) + [f"{widths} hidden units"] * bool(widths)
    kind = "multi-instance" if model.bagged else "convolutional" if channels else "neural"
    name = f"a Bayesian {kind} network"
    if result.num_members > 1:
        name = f"a mixture of {result.num_members} Bayesian {kind} networks"
    return f"{name} ({'; '.join(sizes)})" if sizes else name


def formula(result: FitResult) -> str:
    """As it was written, or else its terms."""
    setup = result.setup
    written = setup.origin.formula
    if written:
        written = written.lstrip("~ ")
        return written if "~" in written else f"{setup.outcome} ~ {written}"
    recipe = setup.features.recipe
    terms = ["0"] * (not setup.model.centred)
    terms += [_written(term) for term in recipe.terms if "gap" not in term.values()]
    if len(terms) > 12:
        terms = [*terms[:5], f"… ({len(terms) - 6:,} more)", terms[-1]]
    for term in setup.group_terms.values():
        effects = [str(int(term.intercept)), *(term.slopes.names if term.slopes else ())]
        terms.append(f"({' + '.join(effects)} | {term.label})")
    return f"{setup.outcome} ~ {' + '.join(terms) or '1'}"


def _written(term: Term) -> str:
    """With backticks around a name that could be read as something else."""
    is_plain = {
        x: role == "expression" or x.replace(".", "_").isidentifier() for x, role in term.items()
    }
    return ":".join(name if is_plain[name] else f"`{name}`" for name in term)


def adjustments(result: FitResult) -> list[str]:
    weights = result.rows.weights
    is_weighted = np.any(weights[weights > 0] != 1) and not result.setup.streamed
    weighting = [f"observation weights that sum to {weights.sum():,.6g}"] if is_weighted else []
    return weighting + ["an offset"] * (result.rows.offset is not None)


def _data(result: FitResult) -> str:
    setup = result.setup
    rows = result.rows.counted()
    units = counted(setup.streamed or len(rows), "bag" if setup.model.bagged else "row")
    if setup.model.bagged:
        units += f" of {counted(rows.inputs.unpadded().shape[0], 'instance')} in all"
    groups = {f"{len(x.levels):,} groups by {x.label}": None for x in setup.group_terms.values()}
    columns = {name for recipe in setup.recipes for name in recipe.columns}
    return (
        f"{units}{f' in {listing(groups)}' if groups else ''}, with "
        f"{listing([counted(len(columns), 'predictor'), *adjustments(result)])}."
    )


def _prediction(lead: Assessment, held_out: Rows | None) -> str:
    result = lead.result
    validation = lead.validation
    predictive = Predictive.of(result).thinned(_DRAWS)
    rows = held_out or _representative(result.rows.counted())
    if validation.label and not (validation.folds or held_out):
        where = "By leave-one-out cross-validation"
        caveat = "" if validation.reliable else _ROUGH
        expected = _left_out(predictive, rows, result.setup.likelihood_weight)
    else:
        where = f"On {counted(len(rows), 'held-out row')}" if held_out else "On the training rows"
        caveat = "" if held_out else " That flatters a fit, and says little about new rows."
        expected = predictive.over(Mixture.mean, rows)
    return f"{where}, {_scores(result, expected, rows)}.{caveat}{_refitted(lead)}"


def _representative(rows: Rows) -> Rows:
    """Few enough to score, and each as often as its weight asks."""
    return rows.by_weight(_SCORED_ROWS) if np.ptp(rows.weights) else rows.thinned(_SCORED_ROWS)


def _left_out(predictive: Predictive, rows: Rows, tempering: float) -> np.ndarray:
    """Each row's expectation without it, by truncated importance sampling."""
    means, fits = predictive.over(lambda x: (x.means(), x.log_likelihood()), rows)
    removed = fits * (np.minimum(rows.weights, 1) * tempering)[:, None]
    ratios = np.minimum(softmax(-removed, axis=1), predictive.num_draws**-0.5)
    return np.einsum("rd,rdo->ro", ratios / ratios.sum(1, keepdims=True), means)


def _scores(result: FitResult, expected: np.ndarray, rows: Rows) -> str:
    likelihood = result.setup.likelihood
    if rows.offset is not None or likelihood.known_columns:  # for which no predictor has credit
        average = replace(rows, inputs=rows.inputs.unpadded().blanked(np.zeros(len(rows), bool)))
        guess = Predictive.of(result).mean().over(Mixture.mean, average)
        baseline = "with every predictor at its mean"
    else:
        training = result.rows.counted()
        targets = likelihood.targets(training.response, expected.shape[1])
        guess = np.tile(np.average(targets, 0, training.weights), (len(rows), 1))
        baseline = "for a constant prediction"
    ours, theirs = (likelihood.errors(x, rows.response) for x in (expected, guess))
    return listing(
        f"the {_SCORES.get(name, name)} is {figure(ours[name])}, against {figure(theirs[name])} "
        + baseline
        for name in ours
    )


def _refitted(lead: Assessment) -> str:
    validation = lead.validation
    if not (validation.folds and validation.label):
        return ""
    rows = lead.result.rows.counted()
    with np.errstate(divide="ignore", invalid="ignore"):
        blind = lead.result.setup.likelihood.null_loss(rows, rows)
    return (
        f" By {validation.name} cross-validation, the log loss per row is "
        f"{figure(-validation.total / validation.weights.sum())}, against {figure(blind)} with no "
        "predictors; lower is better."
    )
