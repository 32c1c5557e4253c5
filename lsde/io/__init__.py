"""Saved models: the file, the schema of stable names, and migrations. See docs/saving.md."""
