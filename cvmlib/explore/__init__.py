"""The interactive tools of notebooks/explore/."""
