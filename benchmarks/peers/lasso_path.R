# A lasso path by glmnet; a script for external.py to run. It is called as lasso_path.py is.
suppressMessages(library(glmnet))
arguments <- commandArgs(trailingOnly = TRUE)
path_to <- function(name) file.path(arguments[1], name)
read <- function(name) readBin(path_to(name), "double", file.size(path_to(name)) / 8)
y <- read("y")
X <- if (file.exists(path_to("X"))) {
  matrix(read("X"), length(y))
} else {
  sparseMatrix(read("indices") + 1, p = read("indptr"), x = read("data"), dims = read("shape"))
}
lambda <- read("alphas") / length(y)
# It needs a path to get to a single weak penalty, as its manual says.
is_single <- length(lambda) == 1
if (is_single) lambda <- lambda * 2^(8:0)
glmnet.control(fdev = 0, devmax = 1)
path <- glmnet
if (file.exists(path_to("folds"))) path <- function(...) cv.glmnet(..., foldid = read("folds"))$glmnet.fit
requests <- file("stdin", "r")
n_runs <- 2  # The first request also warms up, unless its fit is long.
while (length(request <- scan(requests, nlines = 1, quiet = TRUE))) {
  for (run in seq_len(n_runs)) {
    seconds <- system.time(
      fit <- path(X, y, family = arguments[2], lambda = lambda, standardize = FALSE,
                  thresh = request[1], maxit = 1e7)
    )[["elapsed"]]
    if (seconds > 3) break
  }
  n_runs <- 1
  beta <- coef(fit)
  if (is.list(beta)) beta <- do.call(rbind, beta)
  if (is_single) beta <- beta[, ncol(beta)]
  writeBin(c(seconds, as.vector(as.matrix(beta))), path_to("result"))
  cat("done\n")
  flush(stdout())
}
