"""Finds data races, by the happens-before relation of the PTX memory model."""
