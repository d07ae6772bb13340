"""Asks the daemons for the facts, with only the rights of an ordinary user, and each query under a deadline."""
