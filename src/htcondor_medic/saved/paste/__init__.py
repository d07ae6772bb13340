"""Reads logs that a terminal, a mail program or a person has reshaped."""
