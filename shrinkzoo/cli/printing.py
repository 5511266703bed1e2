"""Results go to standard output, and all else to standard error."""

import json
import sys

import numpy as np
import pandas as pd

from shrinkzoo.analysis.diagnostics import Diagnostics, describe_trust
from shrinkzoo.data.io.writing import to_csv
from shrinkzoo.runtime.progress import notify

_STYLES = {"r_hat": ".3f", "ess": ".0f", "ess_tail": ".0f", "inclusion": ".2f"}
_STYLES |= dict.fromkeys(("probability", "purity", "p_direction"), ".3f")


def print_table(table: pd.DataFrame, style: str, index: bool = True) -> None:
    if style == "csv":
        sys.stdout.write(to_csv(table, index=index))
    elif style == "json":
        finite = table.replace([np.inf, -np.inf], np.nan)
        records = finite.astype(object).where(finite.notna(), None).reset_index(drop=not index)
        print(json.dumps(records.to_dict("records"), indent=2))
    else:
        print(format_table(table, index))


def format_table(table: pd.DataFrame, index: bool = True) -> str:
    formats = {name: f"{{:{style}}}".format for name, style in _STYLES.items()}
    return table.rename_axis([None] * table.index.nlevels).to_string(
        formatters=formats, float_format="{:.4g}".format, na_rep="-", index=index
    )


def tell_diagnostics(checks: Diagnostics) -> None:
    figures = f"{checks.steps:,} steps" if checks.steps else "in closed form"
    if checks.r_hat is not None:
        figures = (
            f"R-hat {checks.r_hat:.3f}, ESS {checks.ess:.0f}, {checks.divergences} divergences"
        )
    elif checks.k_hat is not None:
        figures += f", PSIS k-hat {checks.k_hat:.2f}"
    elif checks.discrepancy is not None:
        figures += f", discrepancy {checks.discrepancy:.0%}"
    notify(f"This fit is {describe_trust(checks)} ({figures}).")
    if checks.trusted:
        notify(
            "That is about the computation. shrinkzoo check says whether the model fits the data."
        )
    if checks.trusted and checks.k_hat is not None:
        notify("k-hat can miss intervals that are too narrow. Compare with a sampler to be sure.")
    for problem in checks.problems:
        notify(problem)
