# Prints the Cox lasso's coefficients at the best of ten folds, and then its seconds.
# Rscript markers.R FILE, whose columns are the times, the events and the markers.
table <- as.matrix(read.table(commandArgs(trailingOnly = TRUE)[1]))
outcome <- survival::Surv(table[, 1], table[, 2])
invisible(loadNamespace("glmnet"))
set.seed(1)
seconds <- system.time(fit <- glmnet::cv.glmnet(table[, -(1:2)], outcome, family = "cox"))
cat(as.vector(coef(fit, s = "lambda.min")), seconds[["elapsed"]])
