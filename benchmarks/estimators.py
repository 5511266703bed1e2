"""scikit-learn's estimator checks, with every parameter at its default."""

import warnings
from collections import Counter

import jax.extend
from sklearn.utils.estimator_checks import check_estimator

import shrinkzoo as sz
from benchmarks.scoring import quieten


def main() -> None:
    quieten()
    warnings.simplefilter("ignore")
    for estimator in (sz.ShrinkageRegressor(), sz.ShrinkageClassifier()):
        # Each compiled kernel holds memory maps, of which a process gets only so many.
        results = check_estimator(estimator, on_fail=None, callback=_free_if_crowded)
        print(estimator, dict(Counter(result["status"] for result in results)), flush=True)
        for result in results:
            if result["status"] != "passed":
                print(" ", result["check_name"], result["exception"])


def _free_if_crowded(**_: object) -> None:
    if len(jax.extend.backend.get_backend().live_executables()) > 60:
        jax.clear_caches()


if __name__ == "__main__":
    main()
