"""Pruning a multi-instance network for Musk.

Section 3.3 of Kulička (2022), Estimating Sparse Parameterization of Neural Networks: 92 molecules,
each a bag of conformations with 166 features, of which 73 train and 19 test. The thesis' split is
not published, and 19 molecules give only a rough loss. Its network has 1,922 parameters and ours
1,911, as we use one output for two classes.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.model_selection import train_test_split

import shrinkzoo as sz
from shrinkzoo.experiments.page import Section
from shrinkzoo.experiments.plots import l1_path, scores


def run() -> Iterator[Section]:
    musk = sz.read_table("musk1")
    labels = musk.groupby("bag")["y"].first()
    trained, _ = train_test_split(labels.index, test_size=0.2, stratify=labels, random_state=0)
    (X, y, bags), held_out = (
        (rows.drop(columns=["bag", "y"]), rows["y"], rows["bag"])
        for rows in (musk[musk["bag"].isin(trained)], musk[~musk["bag"].isin(trained)])
    )

    penalties = np.array([0.0003, 0.001, 0.003, 0.006, 0.01, 0.02, 0.039, 0.07, 0.1])
    path = sz.path(X, y, bags=bags, scales=1 / (len(trained) * penalties))
    yield Section(
        "The L1 path",
        "The mean log loss plus λ times the sum of the absolute weights.",
        l1_path(penalties, path),
        paper="λ = 0.039 leaves 822 parameters larger than 0.001 (Figs. 3.22 to 3.25).",
        ours=f"λ = 0.039 leaves {path[6].num_parameters}. Plain Adam keeps a penalized weight "
        "jittering about zero by about its step size, which is the thesis' tolerance too, so "
        "hundreds of dead weights probably count there. Our proximal step makes those zeros exact.",
    )

    published = sz.fit(X, y, bags=bags, method="vadam(corrected=False)", likelihood_weight=1)
    default = sz.fit(X, y, bags=bags)
    fits = {
        "L1 at λ = 0.039": path[6],
        "L1 at λ = 0.01": path[4],
        "published recipe, d = 0.015": published.prune(sigmas=0.015),
        "published recipe, d = 1": published.prune(sigmas=1),
        "our defaults, pruned": default.prune(),
    }
    table = scores(fits, *held_out)
    table["thesis' parameters"] = [822, np.nan, 792, np.nan, np.nan]
    table["thesis' loss"] = [np.nan, np.nan, 0.68, np.nan, np.nan]
    series: dict[str, Any] = {"L1": path, "published recipe": published, "our defaults": default}
    ours = table.iloc[4]
    theirs = table.iloc[2]
    yield Section(
        "Frontiers",
        "The published recipe is VADAM-ARD with squared gradients for the curvature, on the plain "
        "posterior. Our defaults take the curvature from the Gauss-Newton diagonal, mix five "
        "shorter runs, and let inner validation choose the likelihood's weight. "
        f"{default.notices[-1]}",
        sz.frontier(series, *held_out).plot(),
        table,
        paper="VADAM-ARD beats L1, with 792 or 991 parameters, pruning at d up to 0.015 sds. Its "
        "best loss is 0.68 (Figs. 3.26 and 3.27).",
        ours=f"The published recipe has a loss of {theirs['loss']:.2f} with "
        f"{theirs['parameters']:.0f} parameters, and our defaults {ours['loss']:.2f} with "
        f"{ours['parameters']:.0f}. That split is small and lucky; our benchmarks use ten. A "
        "coin toss has ln 2 = 0.69, so the thesis' network had learned next to nothing. Each "
        "weight that a mean-field posterior keeps costs several nats, which 73 labels can pay for "
        "only a few times. Even our run of the recipe holds the prior back at first, which saves "
        "those few. Weighting the likelihood keeps more, but is no longer the Bayesian posterior.",
    )
