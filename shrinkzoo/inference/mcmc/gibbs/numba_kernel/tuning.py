"""Where a sweep spends its effort, as learned from all chains in warm-up."""

import os

import numpy as np

from shrinkzoo.inference.glm.fitting import Glm
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import NORMAL, STUDENT_T, Plan, State

K = lambda name, default: float(os.environ.get(name, default))
_CUT = 8.0  # a column is active above this many times its squared standard error
_SPARE = 16  # inactive columns in a block, besides one for each active one
_MOST_MEMBERS = 128
_LEADERS = 64  # the most active columns, whose correlated rivals are sought
_RIVALRY = 0.3  # a perfect rival's claim to a place in the block, against its leader's
_VISITS = 2000  # to excluded columns, in one scan


def sweep_cost(rows: int, columns: int, outputs: int, has_noise: bool) -> float:
    """Roughly, in nanoseconds, if these columns are all visited."""
    latent = 0 if has_noise else rows * (300 + min(columns, _MOST_MEMBERS) ** 2 / 8)
    return outputs * (columns * (200 + rows) + latent + 40_000)


def retune(plan: Plan, states: list[State], glm: Glm, required: np.ndarray, steps: int) -> None:
    """From what the chains have counted in this many steps. Their counts start anew."""
    shares = sum(state.entries["times_active"] for state in states) / (steps * len(states))
    readings = steps * plan["sweeps"] + (
        steps // plan["joint_period"] if plan["joint_period"] else 0
    )
    curvature = sum(state.rows["total_curvature"] for state in states) / (readings * len(states))
    for state in states:
        state.entries["times_active"] = 0
        state.rows["total_curvature"] = 0
    tune(plan, states, glm, required, np.asarray(shares), np.asarray(curvature))


def tune(
    plan: Plan,
    states: list[State],
    glm: Glm,
    required: np.ndarray,
    shares: np.ndarray,
    curvature: np.ndarray,
) -> None:
    """Given how often each column is active, and each row's mean curvature, by output.

    The `required` columns are called to every block.
    """
    count = glm.num_shrunk
    rows, columns = glm.matrix.shape
    information = glm.squared_products(curvature.T).T + 1e-100
    cuts = K("CUT", _CUT) / information
    cuts[:, count:] = 0
    chances = np.ones(shares.shape)
    for output, own in enumerate(shares[:, :count]):
        room = K("SPARE", _SPARE) + min(own.sum(), _SPARE)
        if count > room + own.sum():
            rivalry = _rivalry(glm, own, curvature[output], information[output, :count])
            claims = own + K("RIV", _RIVALRY) * rivalry + K("FLOOR", 0.5) / count
            chances[output, :count] = _share_out(claims, 1 - own, room)
    chances[:, required] = 1
    for state in states:
        state.entries["cut"] = cuts
        state.entries["chance"] = chances
        state.entries["total_chance"] = chances.cumsum(1)
        state.rows["curvature"] = curvature

    has_noise = plan["family"] in (NORMAL, STUDENT_T)
    # Integrating out more columns than there are rows costs much and gains little.
    plan["max_members"] = np.clip(max(rows * K("CAP", 0.75), len(required)), 48, _MOST_MEMBERS)
    plan["least_visits"] = min(1.0, _VISITS / columns)
    is_wide = rows < 2 * count and count > 1
    plan["relocations"] = (
        count * min(1 / K("REL", 12), 5 / rows) + 8 if is_wide and not has_noise else 0
    )
    plan["joint_period"] = 0
    loudness = np.array([state.entries["variance"] * information for state in states])
    density = (
        np.sum(loudness / (1 + loudness)) / len(states) / rows
    )  # roughly, of the fit's freedom
    if has_noise and columns > plan["max_members"] and density > K("DENSE", 0.7):
        joint_cost = 1e6 + rows**2 * (columns + 4 * rows) / 15
        step_cost = plan["sweeps"] * sweep_cost(rows, columns, 1, has_noise)
        plan["joint_period"] = np.ceil(joint_cost / step_cost / (K("EFFORT", 2) * min(density, 2)))
        if density > 1:
            plan["max_members"] = K("DM", 24)


def _rivalry(
    glm: Glm, shares: np.ndarray, curvature: np.ndarray, information: np.ndarray
) -> np.ndarray:
    """How well each column could stand in for those that are often active."""
    leaders = np.argsort(-shares, kind="stable")[:_LEADERS]
    leaders = leaders[shares[leaders] > 0.05]
    products = (glm.matrix.T[leaders] * curvature) @ glm.matrix[:, : len(shares)]
    shared = products**2 / information / information[leaders, None]
    return shares[leaders] @ np.square(np.square(shared))


def _share_out(claims: np.ndarray, costs: np.ndarray, room: float) -> np.ndarray:
    """Chances in proportion to the claims, up to 1, whose expected cost is about `room`."""
    order = np.argsort(-claims, kind="stable")
    certain = np.cumsum(costs[order]) - costs[order]
    rest = np.cumsum((costs * claims)[order][::-1])[::-1]
    factors = (room - certain) / (rest + 1e-300)
    return np.minimum(1, claims * factors[np.argmax(factors * claims[order] <= 1)])
