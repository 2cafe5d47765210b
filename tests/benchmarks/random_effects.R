# metafor's random-effects summaries of made-up studies, which tests/test_study_statistics.py holds ours to.
#
#     cd tests; Rscript benchmarks/random_effects.R > benchmarks/random_effects.csv

suppressMessages(library(metafor))
set.seed(1)

summary_of <- function(case, subsets, tau, largest_se) {
  v <- round(runif(subsets, largest_se / 5, largest_se)^2, 6)
  y <- round(rnorm(subsets, 1, sqrt(tau^2 + v)), 4)
  fit <- rma(y, v, method = "REML", test = "adhoc", control = list(threshold = 1e-12, maxiter = 5000, stepadj = 0.5))
  numbers <- c(mean = fit$beta[1], se = fit$se, tau2 = fit$tau2, i2 = fit$I2 / 100, low = fit$ci.lb, high = fit$ci.ub)
  data.frame(case, y = paste(y, collapse = " "), v = paste(v, collapse = " "), t(signif(numbers, 9)))
}

write.csv(rbind(
  summary_of("three", 3, 0.5, 0.3),
  summary_of("alike", 6, 0, 0.5),
  summary_of("noisy", 12, 0.2, 1),
  summary_of("unlike", 8, 2, 0.1),
  summary_of("many", 41, 0.3, 0.8)
), row.names = FALSE)
