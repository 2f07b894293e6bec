"""Statistical inference on a fit: aliasing, separation, standard errors and intervals."""
