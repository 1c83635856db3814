"""Measurements as the figures and tables of a payload."""
