"""Matches a job against the pool's slots with the ClassAd bindings. The results are plain values."""
