"""One file for each thing that healing can do."""
