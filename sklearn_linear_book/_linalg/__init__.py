"""Cholesky factorisations, and a rule for rank, that do not depend on units."""
