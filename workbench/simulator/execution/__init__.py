"""Cuts functions into basic blocks, and schedules threads through them."""
