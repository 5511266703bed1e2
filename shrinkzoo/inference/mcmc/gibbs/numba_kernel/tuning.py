"""Where a sweep spends its effort, as learned from all chains in warm-up."""

from typing import NamedTuple

import numpy as np

from shrinkzoo.inference.glm.fitting import Glm
from shrinkzoo.inference.mcmc.gibbs.numba_kernel.structures import (
    CUT,
    FAMILIES,
    MAX_MEMBERS,
    NORMAL,
    PLAN,
    STUDENT_T,
    Plan,
    Prior,
    State,
    new_record,
)
from shrinkzoo.models.likelihoods.law import Family

_SPARE = 16  # inactive columns in a block, and up to as many again if so many are active
_MEMBERS = 48, MAX_MEMBERS  # the bounds on a block's room, which otherwise follows the rows
_DENSE_MEMBERS = 24  # where the joint update does the block's work
_LEADERS = 64  # the most active columns, whose correlated rivals are sought
_RIVALRY = 0.3  # a perfect rival's claim to a place in the block, against its leader's
_VISITS = 2000  # to excluded columns, in one scan
_DENSE = 0.7  # degrees of freedom for each row, above which joint updates pay
_CHEAP = 1e6  # nanoseconds for a sweep, below which keeping each one costs more than it gives


class SweepShape(NamedTuple):
    rows: int
    columns: int
    outputs: int
    is_gaussian: bool
    depth: float  # the values that a column stores

    @property
    def visits(self) -> float:
        """To excluded columns in one scan. Sparse ones get more, for the same cost."""
        return min(self.columns, _VISITS * (100 + self.rows) / (100 + self.depth))

    def cost(self, has_point_mass: bool) -> float:
        """In nanoseconds."""
        visited = self.visits if has_point_mass else self.columns
        products = self.depth * min(self.columns, _MEMBERS[1]) ** 2 / 8
        latent = 0 if self.is_gaussian else 300 * self.rows + products
        return self.outputs * (40_000 + 100 * self.columns + visited * (100 + self.depth) + latent)


class Tuner:
    """It writes to its plan and to the chains' states. Costs are estimates, and follow no clock."""

    def __init__(
        self,
        glm: Glm,
        family: Family,
        prior: Prior,
        warmup: int,
        required: np.ndarray,
        num_prior_rows: int = 0,
    ) -> None:
        """The `required` columns are called to every block."""
        self.glm = glm
        self._prior = prior
        self._required = required
        self._has_noise = FAMILIES[family.name] in (NORMAL, STUDENT_T)
        rows, columns = glm.matrix.shape
        # Beside a step for group effects, a second sweep costs little.
        is_easy = self._has_noise and rows >= columns and not num_prior_rows
        is_wide = 1 < glm.num_shrunk > rows / 2
        relocations = glm.num_shrunk * min(1 / 24, 3 / rows) + 8
        self.plan: Plan = new_record(
            PLAN,
            num_shrunk=glm.num_shrunk,
            total_weight=glm.rows.weights.sum(),
            family=FAMILIES[family.name],
            df=family.df,
            direction=family.direction,
            num_prior_rows=num_prior_rows,
            warmup=warmup,
            sweeps=1 if is_easy or self._shape.cost(False) > _CHEAP else 2,
            least_visits=self._shape.visits / columns,
            relocations=relocations if is_wide and not self._has_noise else 0,
        )

    def step_cost(self, has_point_mass: bool) -> float:
        """In nanoseconds."""
        return self.plan["sweeps"] * self._shape.cost(has_point_mass)

    def retune(self, states: list[State], steps: int) -> None:
        """From what the chains have counted in this many steps. Their counts start anew."""
        period = self.plan["joint_period"]
        readings = steps * self.plan["sweeps"] + (steps // period if period else 0)
        shares = np.mean([state.entries["times_active"] for state in states], 0) / steps
        curvature = np.mean([state.rows["total_curvature"] for state in states], 0) / readings
        for state in states:
            state.entries["times_active"] = 0
            state.rows["total_curvature"] = 0
        self.tune(states, shares, curvature)

    def tune(self, states: list[State], shares: np.ndarray, curvature: np.ndarray) -> None:
        """Given how often each column is active, and each row's mean curvature, by output."""
        count = self.glm.num_shrunk
        rows = len(self.glm.matrix)
        information = self.glm.squared_products(curvature.T).T + 1e-100
        cuts = CUT / information
        cuts[:, count:] = 0
        chances = np.ones(shares.shape)
        for output, own in enumerate(shares[:, :count]):
            room = _SPARE + min(own.sum(), _SPARE)
            if count > room + own.sum():
                rivalry = _rivalry(self.glm, own, curvature[output], information[output, :count])
                claims = own + _RIVALRY * rivalry + 0.5 / count
                chances[output, :count] = _share_out(claims, 1 - own, room)
        chances[:, self._required] = 1
        for state in states:
            state.entries["cut"] = cuts
            state.entries["chance"] = chances
            state.entries["total_chance"] = chances.cumsum(1)
            state.rows["curvature"] = curvature

        # Integrating out more columns than there are rows costs much and gains little.
        self.plan["max_members"] = np.clip(max(0.75 * rows, 2 * len(self._required)), *_MEMBERS)
        if self.plan["relocations"]:
            self.plan["dense_scale"] = self._dense_scale(float(np.median(cuts[:, :count])))
        loudness = np.array([state.entries["variance"] * information for state in states])
        self._plan_joint_updates(np.sum(loudness / (1 + loudness)) / len(states) / rows)

    def _dense_scale(self, cut: float) -> float:
        """The log τ at which the prior expects a fifth as many active columns as there are rows."""
        share = len(self.glm.matrix) / 5 / self.glm.num_shrunk
        square = np.interp(1 - share, self._prior["cumulative"], self._prior["squares"])
        return np.log(cut / (square if self._prior["has_locals"] else 1)) / 2

    def _plan_joint_updates(self, density: float) -> None:
        """Given the fit's degrees of freedom for each row. They may take most of the time."""
        rows, columns = self.glm.matrix.shape
        self.plan["joint_period"] = 0
        has_one_noise = self._has_noise and not (self.plan["num_prior_rows"] or self.glm.is_sparse)
        if has_one_noise and columns > self.plan["max_members"] and density > _DENSE:
            cost = 1e6 + rows**2 * (columns + 4 * rows) / 15
            self.plan["joint_period"] = np.ceil(cost / self.step_cost(False) / 2 / min(density, 2))
            if density > 1 and not len(self._required):
                self.plan["max_members"] = _DENSE_MEMBERS

    @property
    def _shape(self) -> SweepShape:
        rows, columns = self.glm.matrix.shape
        depth = self.glm.matrix.stored.nnz / columns if self.glm.is_sparse else rows
        return SweepShape(rows, columns, self.glm.outputs, self.glm.likelihood.gaussian, depth)


def _rivalry(
    glm: Glm, shares: np.ndarray, curvature: np.ndarray, information: np.ndarray
) -> np.ndarray:
    """How well each column could stand in for those that are often active."""
    leaders = np.argsort(-shares, kind="stable")[:_LEADERS]
    leaders = leaders[shares[leaders] > 0.05]
    products = ((glm.matrix[:, leaders].T * curvature) @ glm.matrix)[:, : len(shares)]
    shared = products**2 / information / information[leaders, None]
    return shares[leaders] @ np.square(np.square(shared))


def _share_out(claims: np.ndarray, costs: np.ndarray, room: float) -> np.ndarray:
    """Chances in proportion to the claims, up to 1, whose expected cost is about `room`."""
    order = np.argsort(-claims, kind="stable")
    certain = np.cumsum(costs[order]) - costs[order]
    rest = np.cumsum((costs * claims)[order][::-1])[::-1]
    factors = (room - certain) / (rest + 1e-300)
    return np.minimum(1, claims * factors[np.argmax(factors * claims[order] <= 1)])
