"""The stages of each role."""
