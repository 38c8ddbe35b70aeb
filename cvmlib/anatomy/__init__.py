"""Stages, named landmarks and measurements, in NumPy alone."""
