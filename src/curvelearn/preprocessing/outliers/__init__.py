"""Find bad readings, tell them from real extremes, and turn them into gaps."""
