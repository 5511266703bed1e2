"""Pruning a network for Iris.

Section 3.2 of Kulička (2022), Estimating Sparse Parameterization of Neural Networks: a 4-8-3 ReLU
network of 67 parameters, trained on 120 flowers and tested on 30. The thesis' split is not
published, and on 30 flowers one mistake moves the loss a good deal.
"""

from collections.abc import Iterator

import matplotlib.pyplot as plt
import numpy as np
import optax
import pandas as pd
from sklearn.model_selection import train_test_split

import shrinkzoo as sz
from shrinkzoo.experiments.page import Section
from shrinkzoo.experiments.plots import l1_path, scores
from shrinkzoo.inference import Map

MODEL = "mlp(hidden=[8])"
BATCH = 4


def run() -> Iterator[Section]:
    flowers = sz.read_table("iris")
    X, new_X, y, new_y = train_test_split(
        flowers.drop(columns="y"),
        flowers["y"],
        test_size=0.2,
        stratify=flowers["y"],
        random_state=0,
    )

    epochs = np.geomspace(1, 3000, 14).round().astype(int)
    rate = optax.constant_schedule(0.002)
    methods = [Map(steps=x * len(y) // BATCH, batch_size=BATCH, learning_rate=rate) for x in epochs]
    stopped = {
        str(count): sz.fit(X, y, model=MODEL, prior="flat", method=method)
        for count, method in zip(epochs, methods, strict=True)
    }
    curves = {"training": scores(stopped, X, y), "test": scores(stopped, new_X, new_y)}
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.4))
    for name, curve in curves.items():
        left.loglog(epochs, curve["loss"], label=name)
        right.semilogx(epochs, curve["accuracy"])
    left.set(xlabel="epochs", ylabel="log loss")
    right.set(xlabel="epochs", ylabel="accuracy")
    left.legend()
    test = curves["test"]
    yield Section(
        "Learning curves without a prior",
        "Adam on batches of 4, stopped after a given number of epochs.",
        figure,
        paper="Accuracy nears 95% within the first hundreds of epochs. The test loss then "
        "oscillates, and the network is overfitted (Fig. 3.15).",
        ours=f"Test accuracy ends at {test['accuracy'].iloc[-1]:.0%}. The test loss is lowest "
        f"after {test['loss'].idxmin()} epochs, at {test['loss'].min():.2g}, and ends at "
        f"{test['loss'].iloc[-1]:.2g}. Whether overfitting shows depends on whether one of the few "
        "flowers between two species falls among the 30.",
    )

    penalties = np.array([1e-4, 2e-4, 5e-4, 0.001, 0.002, 0.005, 0.01, 0.02, 0.04, 0.08, 0.16, 0.3])
    path = sz.path(X, y, model=MODEL, scales=1 / (len(y) * penalties))
    yield Section(
        "The L1 path",
        "The mean log loss plus λ times the sum of the absolute weights.",
        l1_path(penalties, path),
        paper="A slight λ takes most weights to zero, and λ = 0.001 leaves 15 parameters "
        "(Figs. 3.16 to 3.18).",
        ours=f"λ = 0.001 leaves {path[3].num_parameters}. We count the biases of the units that "
        "remain, as they are not penalized, and our inputs are standardized.",
    )

    ard = sz.fit(X, y, model=MODEL, prior="ard", method="vadam")
    chosen = {"L1 at λ = 0.001": path[3], "VADAM-ARD, pruned": ard.prune()}
    table = scores(chosen | {"VADAM-ARD, cut to 6": ard.prune(keep=6)}, new_X, new_y)
    table.insert(1, "in the thesis", pd.Series(["15", "3", "3, 4 or 6"], table.index))
    yield Section(
        "Frontiers",
        "Held-out loss against the number of parameters, for the L1 path and for one VADAM-ARD fit "
        "pruned to each size.",
        sz.frontier({"L1": path, "VADAM-ARD": ard}, new_X, new_y).plot(),
        table,
        paper="L1 gives the best trade-off, at 15 parameters. VADAM-ARD leaves only 3, at a "
        "clearly higher loss (Figs. 3.19 and 3.20).",
        ours=f"VADAM-ARD keeps {table['parameters'].iloc[1]} at a loss of "
        f"{table['loss'].iloc[1]:.2g}, against L1's {table['loss'].iloc[0]:.2g}. It does not "
        "over-prune here, probably for two reasons. Eq. 2.43 as printed lacks a factor 1/N on the "
        "penalty, which we restore; and we hold the prior back until the units have found a use.",
    )
