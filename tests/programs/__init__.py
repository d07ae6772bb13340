"""Tests that need other programs, such as a browser, promtool or groff, and no HTCondor daemons."""
