"""Settings for a GPU that JAX reads only when it starts. This module does not import it."""

import os

REPEATABLE = "--xla_gpu_exclude_nondeterministic_ops"


def prepare_own_process() -> None:
    """For the command line and for workers, but never for a user's program.

    By default each process takes three quarters of a GPU's memory, and its sums are not repeatable.
    """
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    flags = os.environ.get("XLA_FLAGS", "")
    is_a_file = flags.strip() and not flags.lstrip().startswith("-")  # that holds the flags
    if REPEATABLE not in flags and not is_a_file:
        os.environ["XLA_FLAGS"] = f"{flags} {REPEATABLE}=true".strip()


def seed_notices(platform: str) -> list[str]:
    if platform != "gpu" or REPEATABLE in os.environ.get("XLA_FLAGS", ""):
        return []
    return [
        "On a GPU, the same seed may not give the same draws, nor a checkpoint those of an "
        f"unbroken run. For that, set XLA_FLAGS={REPEATABLE}=true before Python starts."
    ]
