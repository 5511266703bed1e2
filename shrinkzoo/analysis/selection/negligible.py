"""The default size below which an effect is negligible. docs/selection.md has the rule."""

import numpy as np
from scipy import sparse
from scipy.special import chdtrc, chdtri

from shrinkzoo.analysis.group_effects import covariance_roots
from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.analysis.selection.sizes import LinearSizes, NetworkSizes, Sizes
from shrinkzoo.analysis.selection.terms import unshrunk_terms, weighted_columns
from shrinkzoo.analysis.setup import Setup
from shrinkzoo.models.design import Design
from shrinkzoo.models.likelihoods.mixture import Mixture
from shrinkzoo.models.rows import Rows
from shrinkzoo.models.sparse import SparseDesign
from shrinkzoo.runtime.memory import blocks

_AMONG_MANY = 0.5  # standard errors at the least, under a prior with local scales
_AMONG_FEW = 1.0  # likewise, and for an unshrunk term
_WITHOUT_SPARSITY = 2.0  # standard errors, under any other prior
_PER_UNIT = 4.0  # untempered standard errors, in a network with a scale for each input
_ABOVE_NOISE = 2.5  # in any other, times the effect that an input gets from fitting noise
_NETWORK_SHARE = 0.1  # of a network's largest effect
_NETWORK_ROWS = 2000  # from which its standard error is estimated
_FEWEST = 10  # predictors, up to which a typical one may well have an effect
_SAMPLED = 200  # predictors, or draws
_ROUNDING = 1e-9


def default_thresholds(sizes: Sizes) -> np.ndarray:
    """One for each term."""
    if isinstance(sizes, NetworkSizes):
        return np.full(len(sizes.terms), _in_network(sizes))
    assert isinstance(sizes, LinearSizes)
    curvature = _curvature(sizes.result, sizes.result.rows)
    setup = sizes.result.setup
    outputs = setup.layout.free_outputs
    own_errors = posterior_sd_multiples(sizes.result)
    is_shrunk = _is_sparse(setup) & ~np.isin(setup.features.names, setup.unshrunk)
    information = _information(sizes.result, curvature, np.flatnonzero(is_shrunk))
    # A softmax's coefficient against the average class is better known than one against the rest.
    information *= (len(setup.output_labels) / outputs) ** 2
    of_shrunk = _errors_of_shrunk(sizes, information)

    errors = np.where(own_errors, own_errors, of_shrunk)
    variances = np.empty(len(sizes.terms))  # of the estimated effect, for a degree of freedom
    freedom = np.ones(len(sizes.terms))
    for number, (_, _, places) in enumerate(sizes.terms):
        if len(places) > 1:
            freedom[number] = _degrees_of_freedom(sizes.result, places)
        if own_errors[number]:
            variances[number] = max(
                sizes.spread([number]) ** 2 / freedom[number], 1 / curvature.sum()
            )
        else:
            variances[number] = sizes.variances[places].sum() / information[places].sum()
    # With more degrees of freedom, the size that noise passes as seldom as it does with one.
    alike = np.minimum(errors, _WITHOUT_SPARSITY)
    squares = chdtri(freedom * outputs, chdtrc(1, alike**2)) * (errors / alike) ** 2
    return np.sqrt(variances * squares / outputs)


def _in_network(sizes: NetworkSizes) -> float:
    """Only a scale per unit can switch an input off whole. Else each of its weights fits noise."""
    setup = sizes.result.setup
    rows = sizes.result.rows
    sample = rows.thinned(_NETWORK_ROWS)
    information = _curvature(sizes.result, sample).sum() * rows.weights.sum() / sample.weights.sum()
    effects = np.sqrt(sizes.squares).mean(0)
    share = _NETWORK_SHARE * effects.max()
    if not setup.model.input_weight:
        return max(_WITHOUT_SPARSITY / np.sqrt(information), share)
    error = np.sqrt(setup.likelihood_weight / information)
    if setup.prior.is_per_unit:
        return _PER_UNIT * error
    # The typical input shows that effect, unless most have a real one. It is seldom more than one
    # standard error for each of an input's weights, and those add in squares.
    from_noise = min(np.median(effects), np.sqrt(setup.model.layers[0].width or 1) * error)
    return max(_ABOVE_NOISE * from_noise, _PER_UNIT * error, share)


def posterior_sd_multiples(result: FitResult) -> np.ndarray:
    """For a term with no local scale, its threshold in posterior sds. For any other, zero."""
    is_unshrunk = unshrunk_terms(result)
    if not result.setup.has_coefficients:
        return np.zeros(len(is_unshrunk))
    if _is_sparse(result.setup):
        return _AMONG_FEW * is_unshrunk
    return np.full(len(is_unshrunk), _WITHOUT_SPARSITY)


def _is_sparse(setup: Setup) -> bool:
    prior = setup.prior.resolve()
    return prior is None or prior.point_mass or prior.has_local_scales


def _errors_of_shrunk(sizes: LinearSizes, information: np.ndarray) -> float:
    """The threshold in standard errors: how far the prior lets a coefficient with no effect stray.

    That is the half-width of a typical 90% credible interval. Most predictors are taken to have no
    effect, and on wide data some priors fit the noise with those.
    """
    places = np.flatnonzero(information)
    if len(places) <= _FEWEST:
        return _AMONG_FEW
    sampled = places[np.linspace(0, len(places) - 1, min(len(places), _SAMPLED)).astype(int)]
    draws = sizes.coefficients(sampled) * np.sqrt(information[sampled, None])
    spreads = np.quantile(np.abs(draws - np.median(draws, axis=0)), 0.9, axis=(0, 2))
    return max(_AMONG_MANY, float(np.quantile(spreads, 0.5 * (1 - _FEWEST / len(places)))))


def _curvature(result: FitResult, rows: Rows) -> np.ndarray:
    """Of the log likelihood in each row's linear predictor."""
    by_row = Predictive.of(result).thinned(_SAMPLED).over(Mixture.curvature, rows).mean(1)
    weights = rows.weights * result.setup.likelihood_weight
    return np.where(weights > 0, weights * by_row.clip(1e-300), 0.0)


def _degrees_of_freedom(result: FitResult, places: list[int]) -> float:
    """Satterthwaite's: about their number for indicators, and about two for a smooth."""
    variances = np.linalg.svd(weighted_columns(result, places), compute_uv=False) ** 2
    return float(variances.sum() ** 2 / np.sum(variances**2))


def _information(result: FitResult, curvature: np.ndarray, places: np.ndarray) -> np.ndarray:
    """About each of these coefficients, if it were the only one besides `_adjusters`."""
    from scipy.sparse.linalg import splu

    information = np.zeros(result.rows.inputs.shape[1])
    if not len(places):
        return information
    adjusters, precisions = _adjusters(result)
    weighted = adjusters.T * curvature
    gram = weighted @ adjusters
    solver = splu((gram + sparse.diags_array(precisions + _ROUNDING * gram.diagonal())).tocsc())
    inputs = result.rows.inputs
    assert isinstance(inputs, Design)
    for part in blocks(len(places), inputs.num_stored // inputs.shape[1] + weighted.shape[0]):
        own = inputs.only(places[part])
        overlaps = (weighted.toarray() if isinstance(own, SparseDesign) else weighted) @ own.matrix
        alone = own.squared_products(curvature)
        explained = np.sum(overlaps * solver.solve(overlaps), axis=0)
        information[places[part]] = np.maximum(alone - explained, _ROUNDING * alone)
    return information


def _adjusters(result: FitResult) -> tuple[sparse.csr_array, np.ndarray]:
    """The columns of the intercept, unshrunk predictors and groups, and their prior precisions."""
    setup = result.setup
    inputs = result.rows.inputs
    count = len(inputs)
    fixed = np.hstack([np.ones((count, 1)), inputs.columns(setup.layout.unshrunk)])
    parts = [sparse.csr_array(fixed)]
    for (name, term), membership in zip(setup.group_terms.items(), inputs.memberships, strict=True):
        roots = covariance_roots(result.draws, name)
        variances, axes = np.linalg.eigh(np.mean(roots @ roots.mT, axis=(0, 1)))
        root = np.linalg.solve(term.unscaling, axes * np.sqrt(variances.clip(0)))
        width = len(root)
        where = (
            np.arange(count).repeat(width),
            np.add.outer(membership.groups * width, range(width)).ravel(),
        )
        values = (membership.columns @ root).ravel()
        parts.append(sparse.csr_array((values, where), (count, width * len(term.levels))))
    adjusters = sparse.hstack(parts, format="csr")
    precisions = np.ones(adjusters.shape[1])
    precisions[: fixed.shape[1]] = 0
    return adjusters, precisions
