"""Locating and cropping the neck on a film."""
