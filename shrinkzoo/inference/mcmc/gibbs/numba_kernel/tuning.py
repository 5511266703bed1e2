"""Where a sweep spends its effort, as learned from all chains in warm-up."""

import os

import numpy as np

from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import Data, Tuning

K = lambda name, default: float(os.environ.get(name, default))
_CUT = K("CUT", 4.0)  # a column is active above this many times its squared standard error
_SPARE = K("SPARE", 40)  # inactive columns in a block, besides one for each active one
_MAX_ACTIVE = K("MAXACTIVE", 100)  # in a block, on average
_LEADERS = 64  # the most active columns, whose correlated rivals are sought
_VISITS = 2000  # to excluded columns, in one scan


def tune(
    data: Data,
    shares: np.ndarray,
    curvature: np.ndarray,
    required: np.ndarray,
    scale_information: bool = False,
) -> Tuning:
    """Given how often each column was active, and each row's mean curvature, by output.

    The `required` columns are in every block, unless very many are active.
    """
    count = data.num_shrunk
    information = np.einsum("cr,cr,or->oc", data.columns, data.columns, curvature) + 1e-100
    cuts = _CUT / information
    cuts[:, count:] = 0
    chances = np.ones(shares.shape)
    num_active = shares[:, :count].sum(1).max()
    active_chance = min(1.0, _MAX_ACTIVE / max(num_active, 1))
    for output, own in enumerate(shares[:, :count]):
        room = _SPARE + min(own.sum(), _MAX_ACTIVE)
        if count > room:
            rivalry = _rivalry(data, own, curvature[output], information[output, :count])
            claims = own + K("RIV", 0.3) * rivalry + K("FLOOR", 0.5) / count
            chances[output, :count] = _share_out(claims, 1 - own, room)
    chances[:, required] = 1
    chances[:, :count] *= active_chance
    least_visits = min(1.0, _VISITS / max(count, 1))
    return Tuning(cuts, chances, active_chance, least_visits, curvature, int(K("ROUNDS", 2)))


def _rivalry(
    data: Data, shares: np.ndarray, curvature: np.ndarray, information: np.ndarray
) -> np.ndarray:
    """How well each column could stand in for those that are often active."""
    leaders = np.argsort(-shares, kind="stable")[:_LEADERS]
    leaders = leaders[shares[leaders] > 0.05]
    products = (data.columns[leaders] * curvature) @ data.columns[: len(shares)].T
    shared = products**2 / information / information[leaders, None]
    return shares[leaders] @ np.square(np.square(shared))


def _share_out(claims: np.ndarray, costs: np.ndarray, room: float) -> np.ndarray:
    """Chances in proportion to the claims, up to 1, whose expected cost is about `room`."""
    order = np.argsort(-claims, kind="stable")
    certain = np.cumsum(costs[order]) - costs[order]
    rest = np.cumsum((costs * claims)[order][::-1])[::-1]
    factors = (room - certain) / (rest + 1e-300)
    fitting = factors * claims[order] <= 1
    return np.minimum(1, claims * factors[fitting.argmax()]) if fitting.any() else 1 + 0 * claims
