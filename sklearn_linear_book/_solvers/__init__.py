"""Solvers: functions from a problem to a frozen result."""
