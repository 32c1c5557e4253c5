"""Tell what kind of data some points are, and build the graph of which ones are adjacent.

Start with ``edges``, which defines ``Graph``, and ``geometry``, which tells a surface from a cloud.
A *surface* is a curve, a sheet or a solid, and a *sheet* is a two-dimensional surface that can lie
flat. A *cloud* has neighbourhoods of over three dimensions.

- Measuring points: ``tangents`` fits local planes, ``flat`` recognises data with nothing to unfold,
  and ``noise`` finds the scale at which ``averaging`` removes noise.
- Building a graph: ``surface`` and ``curves`` choose edges that do not cross between layers, on the
  evidence that ``counts`` gathers from all rows and ``witness`` weighs. ``connect`` joins separate
  parts, and ``strays`` finds the points that are too far off to join.
- Coarsening a graph: ``farthest`` and ``peaks`` choose landmarks, and ``cells`` contracts the graph
  to them. ``paths`` has the compiled searches, and ``diffusion`` spreads values along the edges.
- Judging a graph: ``mds_stress`` measures how well its paths fit a few dimensions.
  ``tensor_voting``, ``bridges`` and ``sheet_checks`` find the points and edges that tie it wrongly.
"""
