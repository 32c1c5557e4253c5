"""The solvers. Each is a ``base.Solver``."""
