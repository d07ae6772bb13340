"""Remedies. The planner decides, and only `Healer` takes an action."""
