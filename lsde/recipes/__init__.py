"""The three ways from neighbours to a map, one for each kind of data.

A *surface* is a curve, a sheet or a solid. A *cloud* has neighbourhoods of over three dimensions. A
*given graph* is a sparse matrix of distances. Start with ``recipe.Recipe``, which lists the steps
that they all take, and then read ``surface``. ``kind`` decides which recipe a fit follows.
"""
