"""Forecast a time-stamped log from its own history, and backtest the forecasts."""
