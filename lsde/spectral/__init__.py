"""Eigenvectors: kernel PCA of a learned kernel, and PCA of any points."""
