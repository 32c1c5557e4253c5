"""Lay out rows whose kernel does not fit the columns shown, by a neighbour embedding.

A *layout* gives up true scale to keep neighbours together. It minimises the loss of t-SNE, plus the
strain of *rods*, which try to keep the distances between neighbours, plus a tie to an *outline*,
which is an overall shape that usually comes from the solve.

Start at ``maps``, which the stages call, and at ``objective``, which states what is minimised.

- What a layout starts from: ``outline``, ``starting_map`` and ``new_rows``. Labels enter through
  ``supervision``.
- The objective: ``weights``, ``springs`` between neighbours, and ``repulsion`` over a ``tree``.
- The optimiser: ``descent``, with its ``constraints`` and the map's ``scale``.
- Many rows: ``levels`` goes from coarse to fine by ``coarsening``, and ``tiles`` runs the finest
  level on the workers.

Throughout, ``near`` holds each row's neighbour list, ``Y`` is a map with a row for each, and
``width`` is its number of columns. A row's *spacing* is its mean distance to its ten nearest.
"""
