"""Bands, quantiles, samples and updates, all from one model of the out-of-fold residuals."""
