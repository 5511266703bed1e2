"""The Gibbs kernel for GPUs, and for priors that have no tables. It integrates out all columns."""
