"""`Fit`: the facade that users hold, over a `FitResult`."""

import warnings
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from shrinkzoo.analysis.diagnostics import Diagnostics, describe_trust, diagnose
from shrinkzoo.analysis.notebook import fit_card
from shrinkzoo.analysis.predict import effects, explanation, tables
from shrinkzoo.analysis.pruning.compact import count_multiply_adds
from shrinkzoo.analysis.pruning.members import pruner_for
from shrinkzoo.analysis.pruning.pruner import pruning_notices
from shrinkzoo.analysis.pruning.structure import count_parameters
from shrinkzoo.analysis.result import FitResult
from shrinkzoo.analysis.selection import tables as selection_tables
from shrinkzoo.analysis.summary import draws_table, summarize, summarize_groups
from shrinkzoo.data.observations import Column, Observations, Table, response_of
from shrinkzoo.errors import ConvergenceWarning, flag, positive, whole
from shrinkzoo.runtime.files import PathLike
from shrinkzoo.runtime.progress import notify
from shrinkzoo.workflow import updating
from shrinkzoo.workflow.target import log_evidence

if TYPE_CHECKING:
    import xarray as xr
    from flax import nnx
    from matplotlib.figure import Figure

type Kind = Literal["observation", "mean"]


class Fit:
    """What `shrinkzoo.fit` and `shrinkzoo.load` return. All results are in the user's units.

    Examples:
        >>> fit = sz.fit(X, y, prior="horseshoe")
        >>> fit
        <Fit linear, normal, horseshoe, gibbs: trusted>
        >>> fit.diagnostics.r_hat < 1.01
        True
    """

    def __init__(self, result: FitResult) -> None:
        self._result = result

    @property
    def model(self) -> str:
        """The model, as text with every default filled in.

        `fit` accepts this text, and that of the other three choices, unless it stands for a Flax
        module or an Optax schedule.
        """
        return str(self._result.setup.model)

    @property
    def likelihood(self) -> str:
        """The likelihood, as text with every default filled in."""
        return str(self._result.setup.likelihood)

    @property
    def prior(self) -> str:
        """The prior, as text with every default filled in."""
        return self._result.setup.prior.text

    @property
    def method(self) -> str:
        """The method, as text with its options."""
        return self._result.provenance.method

    @property
    def notices(self) -> tuple[str, ...]:
        """What was chosen or set aside on the user's behalf."""
        return tuple(self._result.setup.notices)

    @property
    def num_parameters(self) -> int:
        """The weights and biases that are not pruned, by `prune` or by an L1 penalty.

        Those of all members of a mixture are counted.
        """
        return count_parameters(self._result)

    @property
    def multiply_adds(self) -> int | None:
        """What the model of `to_onnx` takes for a row, or for a bag of the mean training size.

        Its matrices are dense, so only whole units and channels save any. None for a Flax module.
        """
        return count_multiply_adds(self._result)

    @property
    def diagnostics(self) -> Diagnostics:
        """Whether the computation converged and can be trusted. For the model, see `check`."""
        return diagnose(self._result)

    @property
    def log_evidence(self) -> float | None:
        """The log marginal likelihood, log p(y | X), of a linear-Gaussian model.

        The prior must be normal or ridge. It is None for any other model, and for a pruned,
        tempered or point fit.
        """
        return log_evidence(self._result)

    def summary(
        self,
        prob: float = 0.9,
        *,
        detail: bool = False,
        exponentiate: bool = False,
        per_sd: bool = False,
    ) -> pd.DataFrame:
        """The posterior of each coefficient.

        Args:
            prob: the probability of each equal-tailed credible interval.
            detail: adds the `median`, the probability of the likelier sign (`p_direction`),
                `ess_tail`, and the Monte Carlo standard error of the mean (`mcse`).
            exponentiate: gives odds, rate, hazard or time ratios, computed from the draws.
            per_sd: states each coefficient for one training sd of its predictor.

        Returns:
            A row per coefficient: `mean`, `sd`, `lower` and `upper`. Samplers add `r_hat` and
                `ess`, and spike-and-slab adds the posterior `inclusion` probability. A network has
                a row per input instead, with its `relevance`: the mean squared gradient of the
                prediction in it.

        Examples:
            >>> fit.summary().loc["dose", ["mean", "lower", "upper"]].round().tolist()
            [3.0, 3.0, 3.0]
        """
        prob = positive("prob", prob, below=1)
        return summarize(
            self._result, prob, detail=detail, exponentiate=exponentiate, per_sd=per_sd
        )

    def draws(self) -> pd.DataFrame:
        """The posterior draws of a linear model, in the data's units.

        Returns:
            A row per draw, indexed by `chain` and `draw`, and a column per row of `summary`.

        Examples:
            >>> draws = fit.draws()
            >>> print((draws["dose"] > draws["age"]).mean())
            1.0
        """
        return draws_table(self._result)

    def selection(self, fdr: float = 0.1, negligible: float | None = None) -> pd.DataFrame:
        """Which predictors have an effect. It warns if the fit is not trusted.

        Args:
            fdr: the Bayesian false discovery rate: the expected share of the selected terms whose
                effect is negligible.
            negligible: the largest effect that does not count, as a change in the linear predictor
                for one sd of a predictor. By default it is half a standard error of each effect,
                or more with few predictors or a prior that leaves noise less shrunk.

        Returns:
            A row per term, named after its columns: the `probability` that its effect is more
                than negligible, whether it is `selected`, and the number of its 95% credible `set`.

        Examples:
            >>> list(fit.selection().query("selected").index)
            ['dose', 'age']
        """
        return selection_tables.selection(self._result, fdr, negligible)

    def credible_sets(
        self, coverage: float = 0.95, purity: float = 0.5, negligible: float | None = None
    ) -> pd.DataFrame:
        """The smallest groups of correlated predictors that each hold an effect.

        It warns if the fit is not trusted.

        Args:
            coverage: the least posterior probability that a set holds an effect.
            purity: the least absolute correlation between two members of a set.
            negligible: as for `selection`.

        Returns:
            A row per set: its `columns`, most probable first, its `probability` and its `purity`.

        Examples:
            >>> fit.credible_sets()["columns"].tolist()
            [['dose'], ['age']]

        References:
            Wang, Sarkar, Carbonetto & Stephens (2020), A simple new approach to variable selection
            in regression, with application to genetic fine mapping.
        """
        return selection_tables.credible_sets(self._result, coverage, purity, negligible)

    def effects(
        self,
        column: str,
        values: Column | float | str | None = None,
        by: str | None = None,
        prob: float = 0.9,
    ) -> pd.DataFrame:
        """The mean prediction over the training rows, with one column set to each value.

        The other columns stay as observed. The prediction is the mean outcome, the probability of
        the later of two labels or of a success, or the median survival time.

        Args:
            column: a column of X.
            values: by default its levels or few distinct values, or else 21 over its range.
            by: another column. The mean is then over the rows at each of its levels.
            prob: the probability of each credible interval.

        Returns:
            `value`, `mean`, `sd`, `lower` and `upper`. Under `categorical` and `ordinal` there is
                a row for each `label`.

        Examples:
            >>> list(fit.effects("dose", [0, 1]).columns)
            ['value', 'mean', 'sd', 'lower', 'upper']
        """
        return effects.effects(self._result, column, values, by, prob)

    def contrast(
        self, column: str, a: float | str, b: float | str, by: str | None = None, prob: float = 0.9
    ) -> pd.DataFrame:
        """The difference between two of `effects`: that at `b`, less that at `a`.

        Args:
            column: a column of X.
            a: the value or level to compare against.
            b: the other.
            by: as for `effects`.
            prob: the probability of each credible interval.

        Returns:
            `mean`, `sd`, `lower` and `upper`, in one row or one for each level of `by` and `label`.

        Examples:
            >>> fit.contrast("dose", 0, 2)["mean"].round().tolist()
            [6.0]
        """
        return effects.contrast(self._result, column, a, b, by, prob)

    def check(self) -> pd.DataFrame:
        """Whether the model fits the data. `diagnostics.trusted` is only about the computation.

        Returns:
            A row per check that applies: whether it `passed`, and a `detail` that gives the
                figure found and, after a failure, what to try.

        Examples:
            >>> print(fit.check()["passed"].all())
            True
        """
        from shrinkzoo.analysis.checking.checks import check_model

        return check_model(self._result)

    def plot(
        self,
        kind: str,
        column: str | None = None,
        *,
        values: Column | float | str | None = None,
        by: str | None = None,
        prob: float | None = None,
        top: int | None = None,
        fdr: float | None = None,
        negligible: float | None = None,
        path: PathLike | None = None,
    ) -> "Figure":
        """A Matplotlib figure, drawn as in the report.

        Args:
            kind: "coefficients", "selection", "effects", "check", "trace" or "survival".
            column: for "effects", the one to vary. By default the six with the largest effects.
            values: for "effects", as in `effects`.
            by: likewise.
            prob: for "effects" and "coefficients", that of each interval. By default 0.9.
            top: for "coefficients", the most rows to show. By default 18.
            fdr: for "selection", as in `selection`.
            negligible: likewise.
            path: a PNG, PDF or SVG file to write it to as well.

        Examples:
            >>> fit.plot("effects", "dose", path="dose.pdf").axes[0].get_xlabel()
            'dose'
        """
        from shrinkzoo.analysis.plots.kinds import plot_fit

        options = {"column": column, "values": values, "by": by, "prob": prob}
        options |= {"top": top, "fdr": fdr, "negligible": negligible}
        return plot_fit(self._result, kind, options, path)

    def group_effects(self, prob: float = 0.9) -> pd.DataFrame:
        """The posterior of each group's departure from the population-level coefficients.

        Args:
            prob: the probability of each equal-tailed credible interval.

        Returns:
            `mean`, `sd`, `lower` and `upper`, indexed by `group`, `level` and `term`.

        Examples:
            >>> wards = X.assign(ward=np.arange(len(X)) % 6)
            >>> fit = sz.fit(wards, y, formula="dose + age + (1 | ward)")
            >>> fit.group_effects().index[0]
            ('ward', '0', 'intercept')
        """
        return summarize_groups(self._result, positive("prob", prob, below=1))

    def predict(
        self,
        X: Table,
        bags: Column | None = None,
        prob: float = 0.9,
        *,
        offset: Column | float | None = None,
        trials: Column | int | None = None,
        kind: Kind = "observation",
    ) -> pd.DataFrame:
        """The posterior predictive distribution of each row or bag.

        Args:
            X: new rows. Columns are matched by name, or by position if they have no names.
            bags: the id of each row's bag, for a multi-instance network.
            prob: the probability of each interval.
            offset: for each row, if the fit was trained with one.
            trials: of a binomial fit, for each row or for all. By default one.
            kind: "observation" gives a prediction interval for a new outcome. "mean" leaves the
                noise out, and gives a credible interval for the regression function.

        Returns:
            `mean`, `sd`, `lower` and `upper`; or for classes, the probability of each. For
                survival times: the `risk`, which is higher for a sooner event, and the `median`,
                `lower` and `upper` of a new time.

        Examples:
            >>> list(fit.predict(X.head()).columns)
            ['mean', 'sd', 'lower', 'upper']
        """
        given = Observations(X, response_of(trials=trials), bags, offset=offset)
        return tables.predict([self._result], given, prob, kind)

    def predict_draws(
        self,
        X: Table,
        bags: Column | None = None,
        draws: int = 1000,
        *,
        offset: Column | float | None = None,
        trials: Column | int | None = None,
        seed: int = 0,
        kind: Kind = "observation",
    ) -> np.ndarray:
        """Simulate outcomes from the posterior predictive distribution.

        Args:
            X: new rows.
            bags: the id of each row's bag.
            draws: how many. Each uses one draw of the weights for all rows.
            offset: for each row, if the fit was trained with one.
            trials: of a binomial fit, for each row or for all. By default one.
            seed: the same seed gives the same draws.
            kind: "mean" gives draws of the regression function instead, as `effects` defines it.

        Returns:
            Values or labels, of shape (draws, rows or bags). Under `categorical` and `ordinal`,
                the regression function has a last axis with each label's probability.

        Examples:
            >>> fit.predict_draws(X.head(), draws=200).shape
            (200, 5)
        """
        draws = whole("draws", draws)
        seed = whole("seed", seed, 0, 2**63 - 1)
        given = Observations(X, response_of(trials=trials), bags, offset=offset)
        return tables.simulate(self._result, given, draws, seed, kind)

    def uncertainty(
        self,
        X: Table,
        bags: Column | None = None,
        *,
        offset: Column | float | None = None,
        trials: Column | int | None = None,
    ) -> pd.DataFrame:
        """Split the predictive variance, or for classes the predictive entropy in nats.

        Args:
            X: new rows.
            bags: the id of each row's bag.
            offset: for each row, if the fit was trained with one.
            trials: of a binomial fit, for each row or for all. By default one.

        Returns:
            The `aleatoric` part, which more data would not remove, and the `epistemic` part.

        Examples:
            >>> parts = fit.uncertainty(X.head())
            >>> bool((parts["epistemic"] < parts["aleatoric"]).all())
            True
        """
        return tables.uncertainty(
            self._result, Observations(X, response_of(trials=trials), bags, offset=offset)
        )

    def log_density(
        self,
        X: Table,
        y: Column,
        bags: Column | None = None,
        *,
        offset: Column | float | None = None,
        events: Column | int | None = None,
        trials: Column | int | None = None,
    ) -> np.ndarray:
        """Score outcomes under the posterior predictive distribution.

        Args:
            X: new rows.
            y: their outcomes.
            bags: the id of each row's bag.
            offset: for each row, if the fit was trained with one.
            events: 1 or 0 for each row, if the fit is to survival times.
            trials: for each row, if the fit is binomial.

        Returns:
            The log density, or log probability, of each row's or bag's outcome; NaN where that is
                missing.

        Examples:
            >>> fit.log_density(X.head(), y.head()).shape
            (5,)
        """
        given = Observations(X, response_of(y=y, events=events, trials=trials), bags, offset=offset)
        return tables.log_density([self._result], given)

    def survival(
        self,
        X: Table,
        times: Column | float,
        bags: Column | None = None,
        *,
        offset: Column | float | None = None,
    ) -> pd.DataFrame:
        """The posterior predictive probability of surviving beyond some times.

        Args:
            X: new rows.
            times: one or more, in the units of y.
            bags: the id of each row's bag.
            offset: for each row, if the fit was trained with one.

        Returns:
            A row per row of X, and a column per time.

        Examples:
            >>> fit = sz.fit(X, np.exp(y / 3), events=y < 14, likelihood="weibull")
            >>> fit.survival(X.head(), [10, 20, 50]).shape
            (5, 3)
        """
        return tables.survival(self._result, Observations(X, bags=bags, offset=offset), times)

    def concordance(
        self,
        X: Table,
        y: Column,
        bags: Column | None = None,
        *,
        events: Column | int,
        offset: Column | float | None = None,
    ) -> float:
        """Harrell's concordance index: how often the higher risk has the sooner event.

        Args:
            X: rows, which should be held out. Training rows flatter a fit.
            y: their times.
            bags: the id of each row's bag.
            offset: for each row, if the fit was trained with one.
            events: 1 where the time was observed, and 0 where it is censored.

        Returns:
            0.5 for a guess and 1 for a perfect order; NaN if no two rows can be compared.

        Examples:
            >>> fit = sz.fit(X, np.exp(y / 3), events=y < 14, likelihood="weibull")
            >>> print(f"{fit.concordance(X, np.exp(y / 3), events=y < 14):.1f}")
            0.9
        """
        given = Observations(X, response_of(y=y, events=events), bags, offset=offset)
        return tables.concordance(self._result, given)

    def encode(self, X: Table) -> pd.DataFrame:
        """The design matrix: what the coefficients multiply, in its own units.

        Args:
            X: new rows.

        Examples:
            >>> list(fit.encode(X).columns)
            ['dose', 'age', 'site', 'hour']
        """
        features = self._result.setup.features
        selected = features.select(X)
        return pd.DataFrame(features.expand(selected), selected.index, features.names)

    def instance_effects(self, X: Table, bags: Column) -> pd.DataFrame:
        """Which instances drove their bag's prediction, in a multi-instance network.

        Args:
            X: a row per instance.
            bags: the id of each row's bag.

        Returns:
            A row per row of X. `effect` is the bag's prediction less that without this instance,
                and `alone` is the prediction for this instance by itself. For classes both are
                probabilities of `label`.

        Examples:
            >>> bags = np.arange(len(X)) // 4
            >>> totals = y.groupby(bags).transform("sum")
            >>> choices = {"prior": "normal(scale=1)", "likelihood": "normal(noise=2)"}
            >>> fit = sz.fit(X, totals, bags=bags, method="map", **choices)
            >>> list(fit.instance_effects(X, bags).columns)
            ['bag', 'effect', 'alone']
        """
        return explanation.instance_effects(self._result, Observations(X, bags=bags))

    def update(
        self,
        X: Table,
        y: Column,
        bags: Column | None = None,
        *,
        weights: Column | None = None,
        offset: Column | float | None = None,
        events: Column | int | None = None,
        trials: Column | int | None = None,
        refit: bool = False,
        progress: bool | None = None,
    ) -> "Fit":
        """A new fit that has also learned from these rows. The old ones need not be given.

        For a linear-Gaussian model it is exact: the rows that this fit holds are fitted again with
        the new ones, which takes as long as a fit to them all. Otherwise this posterior, taken as
        Gaussian, is the prior for the new rows, and the result says that it is approximate.

        Args:
            X: more rows.
            y: their outcomes.
            bags: the id of each row's bag.
            weights: multiply each row's log likelihood.
            offset: for each row, if the fit was trained with one.
            events: 1 or 0 for each row, if the fit is to survival times.
            trials: for each row, if the fit is binomial.
            refit: whether to fit all the rows again, whatever the model.
            progress: as for `fit`.

        Examples:
            >>> known = {"likelihood": "normal(noise=1)", "prior": "normal(scale=1)"}
            >>> first = sz.fit(X[:80], y[:80], **known)
            >>> first.update(X[80:], y[80:]).notices[-1]
            'Updated with 40 more rows, exactly.'
        """
        given = Observations(
            X, response_of(y=y, events=events, trials=trials), bags, weights, offset
        )
        result = updating.update(self._result, given, flag("refit", refit), progress)
        warn_unless_converged(result, stacklevel=2)
        return Fit(result)

    def prune(
        self,
        *,
        sigmas: float | None = None,
        tolerance: float | None = None,
        keep: int | None = None,
    ) -> "Fit":
        """A new fit, in which some weights are zero and useless units are gone.

        With no argument, a linear posterior is projected onto the fewest predictors whose
        cross-validated score is within a standard error of its own, which can cost some accuracy.
        Any other fit drops the parameters that do little for its loss on the training rows.

        Args:
            sigmas: drop a weight whose mean is within this many sds of zero.
            tolerance: drop a weight whose mean is within this of zero, in standardized units.
            keep: keep at most this many parameters.

        Examples:
            >>> means = fit.prune().summary()["mean"]
            >>> list(means.index[means != 0])
            ['dose', 'age', 'intercept', 'noise']
        """
        pruned = pruner_for(self._result).prune(sigmas, tolerance, keep)
        for notice in pruning_notices(self._result, pruned):
            notify(notice)
        return Fit(pruned)

    def to_onnx(self, path: PathLike) -> None:
        """Write the mean network, less what is pruned, as a model that takes X in its own units.

        For a mixture, it averages the predictions of each member's mean network.

        Args:
            path: the file to write.

        Examples:
            >>> fit.prune().to_onnx("model.onnx")
        """
        from shrinkzoo.analysis.io.onnx import export

        export(self._result, path)

    def to_arviz(self, *, pointwise: bool | None = None) -> "xr.DataTree":
        """The tree that ArviZ expects.

        Args:
            pointwise: whether to add the log likelihood and predictive draws of each training row,
                which `az.loo` and the predictive plots need. By default they are there up to 50
                million values. False also leaves out the groups `prior` and `log_prior`, which
                `az.plot_prior_posterior` and `az.psense_summary` need.

        Examples:
            >>> fit.to_arviz(pointwise=False).posterior["weight"].dims
            ('chain', 'draw', 'feature')
        """
        from shrinkzoo.workflow.arviz_tree import to_arviz

        return to_arviz(self._result, pointwise)

    def save(self, path: PathLike) -> None:
        """Write one netCDF file, which ArviZ opens too. It holds the training rows.

        Args:
            path: the file to write. Any old one is replaced only once the new one is whole.

        Examples:
            >>> fit.save("fit.nc")
        """
        from shrinkzoo.analysis.io.storage import save

        save(self._result, path)

    def __repr__(self) -> str:
        names = ", ".join(choice.partition("(")[0] for choice in self._result.choices)
        return f"<Fit {names}: {describe_trust(self.diagnostics)}>"

    def _repr_html_(self) -> str:
        return fit_card(self._result)


def load(path: PathLike, *, model: "nnx.Module | None" = None) -> Fit:
    """Open a fit that this or any earlier release has saved. Nothing in the file is run.

    Args:
        path: a file written by `Fit.save`.
        model: the Flax module, for a fit of one.

    Raises:
        InputError: if the file is damaged, foreign, or of a newer format.

    Examples:
        >>> fit.save("fit.nc")
        >>> sz.load("fit.nc").summary().equals(fit.summary())
        True
    """
    from shrinkzoo.analysis.io import storage

    return Fit(storage.load(path, model))


def result_of(fit: Fit) -> FitResult:
    """For the rest of this package. It is no part of the public interface."""
    return fit._result


def warn_unless_converged(result: FitResult, stacklevel: int) -> None:
    """`stacklevel` counts from the caller, as if that gave the warning."""
    if not result.run.checks.converged:
        message = " ".join(["This fit has not converged.", *diagnose(result).problems])
        warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel + 1)
