"""Finds the files in what a person attaches: folders, archives and compressed files. Nothing is written to disk."""
