"""Reads HTCondor's logs, live or saved, into a history of failures."""
