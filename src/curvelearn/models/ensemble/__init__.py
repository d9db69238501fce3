"""The parts of CurveRegressor: its members, their weights, and what is done to their blend."""
