"""The rows that a fit works on: a sample, its anchors, and those that a layout takes."""
