"""Simulation-based calibration: if the truth comes from the prior, its rank among a posterior's draws is uniform."""
