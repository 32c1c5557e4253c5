"""Choose the rows that a fit works on, and join them in a graph: the first two stages.

Start at ``draw.find_neighborhoods``, the first stage. It returns ``Neighborhoods``: distinct points
with their nearest neighbours, and the ``Source`` that they were drawn from. A graph that the user
supplies is first checked by ``given_graph``.

The second stage returns an ``AnchorGraph``. The recipes build it from the steps in ``averaged``
(noise), ``even_anchors`` (the anchors of a surface) and ``links`` (the edges).

A layout takes its rows from ``layout_rows``, and their labels from ``labelling``.

Throughout, a *row number* counts the rows of the input, and a *position* counts the points of a
sample.
"""
