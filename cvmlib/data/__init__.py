"""Films, cohorts and their sources."""
