"""A map as a model holds it: it places new rows, and is measured."""
