"""The stages and results that the three modes share."""
