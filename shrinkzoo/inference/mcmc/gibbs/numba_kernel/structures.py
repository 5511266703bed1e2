"""What the host and the compiled sweep share: NumPy records, whose types are the same for all fits.

Numba passes a record by its address and a tuple of arrays piece by piece. Records halve the time
that the sweep takes to compile.
"""

from typing import Any, NamedTuple

import numpy as np

from shrinkzoo.models.sparse import SparseMatrix

# The global variables, on the real line: the logs of the likelihood's parameter, of τ and of the
# slab's sd, and the log odds of inclusion.
PARAMETER, SCALE, SLAB, ODDS = range(4)
NUM_GLOBALS = 4

# The moves that have a step size. The first four are those of one global variable each.
PINNED_SCALE, GROWTH, COLLAPSED_NOISE, COLLAPSED_SCALE, LEAPFROG = range(4, 9)
JOINT_NOISE, JOINT_SCALE = range(9, 11)
NUM_MOVES = 11

NORMAL, STUDENT_T, LOGISTIC, NEGATIVE_BINOMIAL, GUMBEL = range(5)
FAMILIES = {
    "normal": NORMAL,
    "student-t": STUDENT_T,
    "logistic": LOGISTIC,
    "negative-binomial": NEGATIVE_BINOMIAL,
    "gumbel": GUMBEL,
}

# A table has its nodes at centre + UNIT · sinh(STEP · i), for i from −HALF to HALF.
UNIT = 0.02
STEP = 0.0045
HALF = 2048
NUM_NODES = 2 * HALF + 1
NUM_GUIDES = 4096

CUT = 8.0  # a column is active above this many times its squared standard error
MAX_MEMBERS = 128  # of a block
CAPACITY = MAX_MEMBERS + 8  # products are written four at a time, and so past the last member
PANEL = 512  # rows of the design that are multiplied at once
MAX_MODES = 4

# A coefficient's prior precision is 1/(τλ)² + 1/slab². The global variables are independent, except
# that τ may be in proportion to the noise sd.
type Prior = Any
PRIOR = np.dtype(
    [
        ("learned", int, NUM_GLOBALS),
        ("centres", float, NUM_GLOBALS),
        ("log_densities", float, (NUM_GLOBALS, NUM_NODES)),  # τ's: of τ / noise^noise_power
        ("noise_power", float),
        ("has_locals", int),  # otherwise λ is 1
        ("local_centre", float),
        ("local_log_density", float, NUM_NODES),  # of log λ
        ("cumulative", float, NUM_NODES),  # probabilities, at which λ² has the next quantiles
        ("squares", float, NUM_NODES),
        ("guide", int, NUM_GUIDES),  # where to start looking, for evenly spaced probabilities
    ]
)

# The problem, and where a sweep spends its effort. The latter is tuned, and any value is exact.
type Plan = Any
PLAN = np.dtype(
    [
        ("num_shrunk", int),  # these columns come first, and then those under a wide prior
        ("total_weight", float),  # of the real rows, for which fewer may stand
        ("family", int),
        ("df", float),  # of a Student-t
        ("direction", float),  # of a Gumbel
        ("num_prior_rows", int),  # the last rows, which are Gaussian with a precision of one
        ("warmup", int),
        ("sweeps", int),  # to a step
        ("max_members", int),  # of a block
        ("least_visits", float),  # the least chance that the scan visits an excluded column
        ("relocations", int),  # that are proposed in a sweep
        ("dense_scale", float),  # the log τ above which all coefficients are stretched with it
        ("joint_period", int),  # steps between joint updates, which the host makes; 0 for none
        ("num_modes", int),
        ("modes", float, (MAX_MODES, NUM_GLOBALS)),
    ]
)

type Chain = Any
CHAIN = np.dtype(
    [
        ("globals", float, NUM_GLOBALS),
        ("proposal", float, NUM_GLOBALS),
        ("steps", float, NUM_MOVES),  # with the directions of the walks as their signs
        ("adaptation", float),  # the rate at which those are tuned; zero after warm-up
        ("taken", int),
    ]
)

ENTRY = np.dtype(  # one coefficient
    [
        ("value", float),
        ("variance", float),  # (τλ)², before a slab bounds it; zero if it is excluded
        ("cut", float),  # the variance above which it is active
        ("chance", float),  # that it joins the block while it is inactive
        ("total_chance", float),  # the running total of those
        ("times_active", np.int32),  # since the last tuning
        ("role", np.int32),  # in a move of τ; or whether it is called to the block
    ]
)

ROW = np.dtype(  # of one output
    [
        ("response", float),
        ("weight", float),
        ("offset", float),  # zero if there is a noise sd, as it is then taken off the response
        ("successes", float),  # the likelihood as a binomial, at log odds of predictor + shift
        ("trials", float),
        ("shift", float),
        ("steepness", float),  # a Gumbel's is successes · x − trials · exp(steepness · x) instead
        ("carried", float),  # the share of the predictor that grows with τ
        ("curvature", float),  # of the log likelihood, on average
        ("total_curvature", float),  # since the last tuning
    ]
)

type Block = Any
BLOCK = np.dtype(
    [
        ("count", int),
        ("num_shrunk", int),
        ("members", int, CAPACITY),  # places in the design. All else is indexed by member
        ("gram", float, (CAPACITY, CAPACITY)),  # the likelihood's curvature
        ("slope", float, CAPACITY),  # and its gradient, at the origin
        ("origin", float, CAPACITY),  # the chain's coefficients
        ("values", float, CAPACITY),  # each one now, or its mean if it is integrated out
        ("shift", float, CAPACITY),  # values − origin, without its rounding
        ("size", int),  # how many are integrated out
        ("order", int, CAPACITY),  # those members, as the columns of the root have them
        ("root", float, (CAPACITY, CAPACITY)),
        ("spoiled", int),  # whether rounding has hidden a column's precision
        ("projections", float, (2, CAPACITY)),
        ("variances", float, (2, CAPACITY)),  # now, and as proposed
        ("affinities", float, (CAPACITY, CAPACITY)),  # running totals along each row
        ("work", float, PANEL),
    ]
)


STORED = np.dtype([("row", np.uint64), ("value", float)])
SPAN = np.dtype([("start", np.uint64), ("stop", np.uint64), ("shift", float)])


class Columns(NamedTuple):
    """The design. The arrays of one kind are empty, so that both kinds share the compiled code."""

    dense: np.ndarray  # (columns, rows)
    stored: np.ndarray  # a sparse one's values, column after column
    spans: np.ndarray  # where each column's are, and what is taken off all its rows

    @classmethod
    def of_dense(cls, columns: np.ndarray) -> "Columns":
        return cls(np.require(columns, float, ["C", "W"]), np.zeros(0, STORED), np.zeros(0, SPAN))

    @classmethod
    def of(cls, matrix: np.ndarray | SparseMatrix) -> "Columns":
        """From (rows, columns)."""
        if not isinstance(matrix, SparseMatrix):
            return cls.of_dense(matrix.T)
        values = matrix.by_column
        stored = np.rec.fromarrays([values.indices, values.data], STORED)
        spans = np.rec.fromarrays([values.indptr[:-1], values.indptr[1:], matrix.shift], SPAN)
        return cls(np.zeros((0, 0)), np.asarray(stored).view(STORED), np.asarray(spans).view(SPAN))


class Latent(NamedTuple):
    """A Gaussian likelihood of one output: exp(pull · predictor − precision · predictor² / 2)."""

    precision: np.ndarray
    pull: np.ndarray


class State(NamedTuple):
    """One chain, which the sweep changes in place. The arrays lead with an axis of outputs."""

    chain: Chain
    entries: np.ndarray
    rows: np.ndarray
    predictor: np.ndarray  # without the offset


class Record(NamedTuple):
    """What some steps leave, with a leading axis of steps."""

    coefficients: np.ndarray
    local_scales: np.ndarray  # the shrunk coefficients' prior sds, over τ
    globals: np.ndarray
    spoiled: np.ndarray


def new_record(dtype: np.dtype, **fields: Any) -> Any:
    """With zeros in the other fields."""
    record = np.zeros(1, dtype)[0]
    for name, value in fields.items():
        record[name] = value
    return record
