# Fits one table with susieR or BGLR, for specialists.py.
# Rscript specialists.R PEER FOLDER SWEEPS SLAB
arguments <- commandArgs(trailingOnly = TRUE)
setwd(arguments[2])
table <- as.matrix(read.csv("table.csv"))
X <- table[, -1]
y <- table[, 1]
set.seed(1)

if (arguments[1] == "susieR") {
  invisible(loadNamespace("susieR"))
  seconds <- median(replicate(3, system.time(susieR::susie(X, y))[["elapsed"]]))
  write(susieR::susie(X, y)$pip, "inclusion.txt", ncolumns = 1)
} else {
  invisible(loadNamespace("BGLR"))
  # BayesC is spike-and-slab. BGLR adds its `counts` to a uniform prior on the inclusion
  # probability, and so many degrees of freedom fix the slab's variance.
  freedom <- 1e8
  terms <- list(list(
    X = X, model = "BayesC", probIn = 0.5, counts = 1e-8, saveEffects = TRUE,
    df0 = freedom, S0 = freedom * as.numeric(arguments[4])^2
  ))
  sweeps <- as.integer(arguments[3])
  seconds <- system.time(
    BGLR::BGLR(y, ETA = terms, nIter = sweeps, burnIn = sweeps / 10, thin = 10, verbose = FALSE)
  )[["elapsed"]]
  write.table(BGLR::readBinMat("ETA_1_b.bin"), "draws.txt", row.names = FALSE, col.names = FALSE)
}
cat(seconds)
