"""The three ways from neighbours to a map: for a surface, a cloud and a given graph."""
