"""What a notebook works with: the run, its data and its cross-validated fits."""
