"""Hands the jobs of saved input to the rules in `conditions`, with the facts that the input supports."""
