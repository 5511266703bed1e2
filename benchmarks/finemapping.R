# Prints susieR's 95% credible sets for each outcome: a line per set, with the outcome's number
# and then those of the set's columns, all counted from zero.
# Rscript finemapping.R GENOTYPES OUTCOMES
arguments <- commandArgs(trailingOnly = TRUE)
X <- as.matrix(read.table(arguments[1]))
outcomes <- as.matrix(read.table(arguments[2]))
for (run in seq_len(ncol(outcomes))) {
  for (columns in suppressMessages(susieR::susie(X, outcomes[, run]))$sets$cs) cat(run - 1, columns - 1, "\n")
}
