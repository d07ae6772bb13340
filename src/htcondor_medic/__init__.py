"""Finds the quiet faults of an HTCondor pool, names the cause, and heals the safe ones.

The product's interface is its commands, attributes, knobs and JSON. Of the Python names, only `__version__` is public.
"""

__version__ = "0.3.0"
