"""The view of the whole pool, from what the hooks have published."""
