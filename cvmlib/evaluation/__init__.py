"""Metrics, paired tests, verdicts and plots."""
