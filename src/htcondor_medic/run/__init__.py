"""The pass, and each way of running it."""
