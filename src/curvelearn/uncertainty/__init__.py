"""Bands, quantiles, samples and updates, all from one model of the held-out residuals."""
