"""Finds the files in what a person attaches: directories, archives and compressed files. Nothing is written to disk."""
