"""The estimators, and the base that checks, encodes, predicts at any time and saves for them."""
