"""Finding outliers, and making them for studies."""
