"""The parts of the site drill."""
