"""CSR and CSC matrices."""
