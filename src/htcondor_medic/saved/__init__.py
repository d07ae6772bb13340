"""Reads saved input for `condor_medic diagnose`. No hook imports it."""
