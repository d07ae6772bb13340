"""Rebuilds jobs' ads from event logs, dagman.out and the output of tools, so that the live rules can judge them."""
