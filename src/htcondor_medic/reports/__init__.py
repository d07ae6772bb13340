"""Reads what the hooks and the watchers have published."""
