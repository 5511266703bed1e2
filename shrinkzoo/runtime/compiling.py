"""XLA's options for code that runs too briefly to repay the usual time spent compiling it."""

# For milliseconds of work. It runs about five times as slowly.
QUICK_COMPILE = {"xla_backend_optimization_level": 0}

# For about a second of work on a CPU. It runs almost as fast as usual.
LIGHT_COMPILE = {"xla_backend_optimization_level": 1, "xla_llvm_disable_expensive_passes": True}
