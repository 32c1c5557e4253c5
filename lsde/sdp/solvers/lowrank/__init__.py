"""The low-rank solver: K = Y Y', by an augmented Lagrangian."""
