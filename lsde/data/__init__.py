"""The input: its checks, its blocks, and ``Points``, which hides its form and its metric."""
