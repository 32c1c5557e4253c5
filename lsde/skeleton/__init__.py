"""Choose the points that go into the semidefinite solve, and the rods among them.

A *rod* is an edge whose length the solve tries to keep. The *anchors* are the rows that the graph
joins, and *landmarks* are the few anchors that a large fit solves for.

Start with ``skeleton``, which defines the result. Four modules make one:

- ``exact`` puts every row into the solve.
- ``landmarks`` takes as many landmarks as are affordable, with rods from ``bracing``.
- ``flat`` keeps data that has nothing to unfold as it is.
- ``factorized`` writes a larger graph in terms of a few landmarks.

``parts`` decides how the separate parts of a graph are held together, and ``forecast`` refuses a
solve that would be too large.
"""
