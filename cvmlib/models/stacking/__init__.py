"""The stacking model of Kavousinejad et al. (2024), on the proportions of C3 and C4."""
