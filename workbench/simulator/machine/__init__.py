"""The state of a running launch, and the loads and stores that act on it."""
