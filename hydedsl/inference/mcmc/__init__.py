"""Sampling a posterior: starts, pilot runs, NUTS and compound steps."""
