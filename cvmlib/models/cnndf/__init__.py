"""CNNDF, the CNN with directional filters of Atici et al. (2022)."""
