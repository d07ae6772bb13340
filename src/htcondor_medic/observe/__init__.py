"""The probes: each reads one thing from the daemons, the logs or /proc, and gives plain values."""
