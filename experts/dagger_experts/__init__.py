"""Experts for the built-in simulator."""
