"""Scores forecasts against what the tracks did later. docs/scoring.md defines the figures."""
