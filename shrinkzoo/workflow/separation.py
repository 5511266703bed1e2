"""Whether some direction of the weights makes no row's label less likely, and some more likely.

Along such a direction the likelihood never falls, so only the prior can bound the weights.
"""

import numpy as np
from scipy import sparse

_ROWS_AT_ONCE = 500
_TOLERANCE = 1e-6


def is_separable(inputs: np.ndarray, labels: np.ndarray, num_labels: int) -> bool:
    """Complete or partial separation, by a linear program that takes in rows as it needs them."""
    from scipy.optimize import linprog

    num_rows, num_columns = inputs.shape
    if num_columns >= num_rows and np.linalg.matrix_rank(inputs @ inputs.T) >= num_rows - 1:
        return True
    inputs = inputs / np.sqrt(np.mean(inputs**2, axis=0))
    own = np.eye(num_labels)[labels]
    total_margin = (inputs.T @ (num_labels * own - 1)).ravel()
    rows = np.arange(0, num_rows, 1 + num_rows // _ROWS_AT_ONCE)
    while True:
        losses = -_margins(inputs[rows], own[rows])
        found = linprog(-total_margin, losses, np.zeros(losses.shape[0]), bounds=(-1, 1))
        if not found.success or -found.fun < _TOLERANCE * num_rows**0.5:
            return False
        predictor = inputs @ found.x.reshape(num_columns, num_labels)
        shortfall = predictor.max(1) - predictor[np.arange(num_rows), labels]
        shortfall[rows] = 0
        if shortfall.max() < _TOLERANCE:
            return True
        rows = np.union1d(rows, np.argsort(-shortfall)[:_ROWS_AT_ONCE])


def _margins(inputs: np.ndarray, own: np.ndarray) -> sparse.sparray:
    """For each row and other label, the gradient of its own predictor less that label's."""
    identity = np.eye(own.shape[1])
    return sparse.vstack(
        [
            sparse.kron(sparse.csr_array(inputs[own @ label > 0]), (label - other)[None])
            for label in identity
            for other in identity
            if label @ other == 0
        ]
    )
