"""Simulated traffic for the starter model: generated roads, SUMO's drivers, and a tracker's errors."""
