"""Mode decompositions: VMD, multivariate VMD, adaptive VMD and DMD."""
