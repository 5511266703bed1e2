# Prints the estimates and standard errors of one fit, for published.py.
# Rscript published.R DATA NAME, where a number as the name is the k of a smooth on mcycle.
arguments <- commandArgs(trailingOnly = TRUE)
read <- function(name) read.csv(file.path(arguments[1], paste0(name, ".csv")))
wine <- transform(read("wine-bitterness"), rating = ordered(rating), judge = factor(judge))
slopes <- function(fit, names) coef(summary(fit))[names, 1:2, drop = FALSE]
levels <- c("tempwarm", "contactyes")

table <- switch(arguments[2],
  sleepstudy = slopes(lme4::lmer(Reaction ~ Days + (Days | Subject), read("sleepstudy")), "Days"),
  cox = {
    fit <- survival::coxph(survival::Surv(time, event) ~ age + sex + wt.loss, read("lung"))
    coef(summary(fit))[, c("coef", "se(coef)")]
  },
  weibull = {
    fit <- survival::survreg(survival::Surv(time, event) ~ age + sex + ph.ecog, read("lung"))
    summary(fit)$table[2:4, 1:2]
  },
  wine = slopes(ordinal::clm(rating ~ temp + contact, data = wine), levels),
  judges = slopes(ordinal::clmm(rating ~ temp + contact + (1 | judge), data = wine), levels),
  {
    size <- as.integer(arguments[2])
    fit <- mgcv::gam(accel ~ s(times, k = size), data = read("mcycle"))
    do.call(cbind, predict(fit, se.fit = TRUE))
  }
)
write.csv(data.frame(estimate = table[, 1], se = table[, 2]), row.names = FALSE)
