"""The code that every study trains with: folds as tasks, their workers, and their cache."""
