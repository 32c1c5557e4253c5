"""The map of data whose kernel does not fit the columns shown: one objective, and its descent."""
