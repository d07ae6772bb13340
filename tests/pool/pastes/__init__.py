"""Each command that we print is taken from our own output and pasted into a shell, on real daemons.

A test names its templates with `@pastes`. `tests/unit/test_pasted.py` fails for a template that no test names.
"""
