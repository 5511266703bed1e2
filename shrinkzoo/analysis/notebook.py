"""A fit as a notebook shows it."""

import numpy as np

from shrinkzoo.analysis.diagnostics import SEE_CHECK, describe_trust, diagnose
from shrinkzoo.analysis.display import card
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.analysis.summary import summarize

_MOST_ROWS = 12


def fit_card(result: FitResult) -> str:
    """A long summary is cut to the rows that are furthest from zero for their sds."""
    diagnostics = diagnose(result)
    names = ", ".join(choice.partition("(")[0] for choice in result.choices)
    table = summarize(result)
    notes = (
        ["The credible intervals hold 90%."] if "lower" in table and not result.run.point else []
    )
    if len(table) > _MOST_ROWS:
        notes.append(
            f"These are the {_MOST_ROWS} clearest of the {len(table):,} rows of summary()."
        )
        sds = table["sd"].fillna(1.0) if "sd" in table else 1.0
        clarity = (table.iloc[:, 0].abs() / sds).fillna(0.0).to_numpy()
        table = table.iloc[np.sort(np.argsort(-clarity, kind="stable")[:_MOST_ROWS])]
    title = f"Fit of {result.setup.outcome} ({names}): {describe_trust(diagnostics)}"
    return card(title, table, [*notes, *diagnostics.problems, SEE_CHECK])
