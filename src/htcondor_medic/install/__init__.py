"""Installs the drop-in, and checks the installation."""
