"""The fewest predictors whose cross-validated score is within a standard error of a linear fit's.

The search is least squares on the fit's predictor, with each row weighted by its curvature.
That is the Kullback-Leibler divergence to second order, and for Gaussian noise exactly.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy.special import softmax

from shrinkzoo.analysis.predict.predictive import Predictive
from shrinkzoo.analysis.pruning.roots import Root, WithOnes
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.data.design.anatomy import bundles, lower_order, with_lower_order
from shrinkzoo.models.design import Design
from shrinkzoo.models.likelihoods.mixture import Mixture
from shrinkzoo.models.packed import map_draws, weighted_sums
from shrinkzoo.runtime.devices import computing_on

GROUPS = 100  # of rows, each left out of one search; a row apiece if they are no more
SLACK = 1.0  # nats that are no loss, however small their standard error
_SPENT = 1e-10  # a column with this share of its length left adds nothing to those chosen


class Reference:
    """A fit on the rows that count, as predictor = design · draws + offset.

    The intercept is a last column.
    """

    def __init__(self, result: FitResult) -> None:
        self.predictive = Predictive.of(result)
        self.rows = result.rows.counted()
        self.weights = self.rows.weights
        self._lower = lower_order(result.setup.features)
        self._bundles = bundles(result.setup.features)
        self.forced = with_lower_order(result.setup.layout.unshrunk, self._lower | self._bundles)
        draws = self.predictive.weights["weight"]
        intercept = self.predictive.weights.get("intercept")
        assert isinstance(self.rows.inputs, Design)
        self.design = WithOnes(self.rows.inputs, intercept is not None)
        if intercept is not None:
            self.forced.append(self.rows.inputs.shape[1])
            draws = map_draws(lambda part, x: np.hstack([x, intercept[part, None]]), draws)
        self.draws = self.predictive.scale * draws
        self.offset = self.rows.with_offset(np.full((len(self.rows), 1), self.predictive.centre))
        if self.predictive.groups:
            with computing_on():
                self.offset = self.offset + np.asarray(
                    self.predictive.mean().group_predictor(self.rows)[0]
                )
        curvature = self.predictive.thinned(200).over(Mixture.curvature, self.rows).mean(1)
        self.curvature = self.weights * np.maximum(curvature, 1e-6 * curvature.max())
        self.root = Root.of(self.design, self.curvature)
        self._tempering = result.setup.likelihood_weight

    def first(self, count: int, may_exceed: bool) -> list[int]:
        """The forced columns, then the best others: `count` in all, or as many as add anything.

        A smooth that the count would split is completed if it `may_exceed`, and else left out.
        """
        wanted = self.root.times(self.draws.mean(0, keepdims=True))
        search = _forward(self.root, wanted, self.forced, self._lower, self._bundles)
        columns = [int(chosen[0]) for chosen, _ in islice(search, count)]
        if may_exceed:
            return with_lower_order(columns, self._bundles)
        return [x for x in columns if set(self._bundles.get(x, ())) <= set(columns)]

    def enough(self) -> int:
        """The least count whose held-out log density is within a standard error of the whole's.

        Each group of rows is predicted by a search on the posterior without it. Otherwise a few of
        very many columns would match the training rows by chance.
        """
        groups = np.random.default_rng(0).permutation(len(self.rows)) % GROUPS
        means = self._left_out(groups)
        members = [np.flatnonzero(groups == group) for group in range(len(means))]
        parts = [self.root.basis[rows] for rows in members]
        plug_in = self.predictive.mean()

        def score(fitted: np.ndarray) -> np.ndarray:
            predictor = np.empty((len(groups), fitted.shape[-1]))
            for rows, part, values in zip(members, parts, fitted, strict=True):
                predictor[rows] = part @ values + self.offset[rows]
            mixture = Mixture(
                plug_in.likelihood, predictor[None], plug_in.parameters, self.rows.response
            )
            with computing_on():
                return np.asarray(mixture.log_density())

        wanted = self.root.times(means)
        whole = score(wanted)
        count = 0
        if not self.forced and self._matches(score(0 * wanted) - whole):
            return 0
        search = _forward(self.root, wanted, self.forced, self._lower, self._bundles)
        for count, (_, fitted) in enumerate(search, start=1):
            if count >= len(self.forced) and self._matches(score(fitted) - whole):
                break
        return count

    def _matches(self, gains: np.ndarray) -> bool:
        total = self.weights @ gains
        squares = (gains - total / self.weights.sum()) ** 2
        error = np.sqrt(self.weights * np.minimum(self.weights, 1) @ squares)
        return bool(total >= -max(error, SLACK))

    def _left_out(self, groups: np.ndarray) -> np.ndarray:
        """The posterior mean without each group, by truncated importance sampling."""
        log_ratios = np.zeros((groups.max() + 1, len(self.draws)))
        start = 0
        shares = np.minimum(self.weights, 1) * self._tempering
        for block in self.predictive.blocks(Mixture.log_likelihood, self.rows):
            rows = slice(start, start + len(block))
            membership = np.arange(len(log_ratios))[:, None] == groups[rows]
            log_ratios -= membership * shares[rows] @ block
            start += len(block)
        ratios = np.minimum(softmax(log_ratios, axis=1), len(self.draws) ** -0.5)
        return weighted_sums(ratios / ratios.sum(1, keepdims=True), self.draws)


def _forward(
    root: Root,
    wanted: np.ndarray,
    forced: list[int],
    lower: dict[int, list[int]],
    bundles: dict[int, list[int]],
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each of several `wanted` fits at once, the next column and the fit by those so far.

    An interaction waits until its `lower` terms are in, and those are taken on its behalf. Once
    a column of a smooth is in, the rest of its `bundles` follow.
    """
    lengths = root.lengths
    # A softmax cannot see a shift common to all classes, so no column is spent on one.
    residuals = wanted - wanted.mean(2, keepdims=True) * (wanted.shape[2] > 1)
    left = np.tile(lengths, (len(wanted), 1))
    basis = np.zeros((len(wanted), 0, len(root)))
    taken = np.zeros(left.shape, bool)
    pulls = root.products(residuals.mT)
    for step in range(max(len(forced), len(root))):
        free = left > _SPENT * lengths
        if step >= len(forced) and not free.any(1).all():
            return
        gains = np.full(left.shape, -1.0)
        np.divide(np.einsum("soc,soc->sc", pulls, pulls), left, out=gains, where=free)
        chosen = np.full(len(wanted), forced[step]) if step < len(forced) else gains.argmax(1)
        if lower and step >= len(forced):
            chosen = np.array(
                [_lowest(*each, lower) for each in zip(chosen, taken, gains, strict=True)]
            )
        if bundles and step >= len(forced):
            chosen = np.array(
                [_next_in(*each, bundles) for each in zip(chosen, taken, strict=True)]
            )
        taken[np.arange(len(wanted)), chosen] = True
        direction = root.columns(chosen).T[:, None]
        for _ in range(2):  # twice is enough to stay orthogonal
            direction = direction - (direction @ basis.mT) @ basis
        size = np.linalg.norm(direction, axis=2, keepdims=True)
        is_new = size**2 > _SPENT * lengths[chosen, None, None]
        direction = direction / np.where(is_new, size, np.inf)
        explained = direction @ residuals
        residuals = residuals - direction.mT @ explained
        overlaps = root.products(direction[:, 0])
        pulls -= explained.mT * overlaps[:, None]
        left -= overlaps**2
        basis = np.concatenate([basis, direction], 1)
        yield chosen, wanted - residuals


def _lowest(column: int, taken: np.ndarray, gains: np.ndarray, lower: dict[int, list[int]]) -> int:
    """The column itself, or the best of its lower-order terms that is next in line."""
    while lacking := [x for x in lower.get(column, ()) if not taken[x]]:
        column = max(lacking, key=gains.__getitem__)
    return column


def _next_in(column: int, taken: np.ndarray, bundles: dict[int, list[int]]) -> int:
    """A column of a bundle that has been begun, or else this one."""
    begun = (
        x
        for place in np.flatnonzero(taken).tolist()
        for x in bundles.get(place, ())
        if not taken[x]
    )
    return next(begun, column)
