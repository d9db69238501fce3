# One fit of refund's pffr, for pffr.py. Usage: Rscript pffr.R FOLDER ff|sff|surface
suppressMessages(library(refund))
args <- commandArgs(trailingOnly = TRUE)
path <- function(name) file.path(args[1], paste0(name, ".csv"))
read <- function(name) unname(as.matrix(read.csv(path(name), header = FALSE)))
write <- function(values, name) write.table(values, path(name), sep = ",", row.names = FALSE, col.names = FALSE)

train <- list(Y = read("y"), X = read("x"))
new <- list(X = read("x_new"))
sgrid <- read("s")[, 1]
tgrid <- read("t")[, 1]
formula <- switch(args[2],
  ff = Y ~ ff(X, xind = sgrid),
  sff = Y ~ sff(X, xind = sgrid),
  surface = Y ~ ff(X, xind = sgrid, integration = "trapezoidal",
                   splinepars = list(bs = "ps", m = list(c(2, 2), c(2, 2)), k = c(8, 8)))
)
seconds <- system.time({
  fit <- pffr(formula, yind = tgrid, data = train, algorithm = "bam")
  predicted <- predict(fit, newdata = new)
})[["elapsed"]]
write(predicted, "predicted")
write(seconds, "seconds")
if (args[2] == "surface") {
  invisible(capture.output(terms <- coef(fit, se = FALSE, n2 = length(sgrid))$smterms))
  write(matrix(terms[[2]]$value, length(sgrid)), "surface")
}
