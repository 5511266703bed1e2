"""The Gibbs kernel for CPUs, whose sweep is linear in the rows and in the predictors."""
