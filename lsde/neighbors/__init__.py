"""The search for each point's k nearest neighbours, and the checks on what it finds.

Start with ``search.Search``, which chooses a method and returns the ``Neighbors`` of ``lists``.
Exact search belongs to the point sets of ``lsde.data``. The other methods are here:

- The search by cells is an inverted-file index, for many dense rows. ``cell_index`` makes the
  cells, ``scan`` is the compiled loop over them, and ``indexed_points`` has the point set that
  uses them, and sets the width of its search.
- ``approximate`` runs pynndescent.
- ``continued`` brings the lists of an earlier search up to date, for a stream.

Three modules find what would spoil a neighbour graph: ``duplicates`` merges rows that coincide,
``hubs`` finds rows that are near to all others, and ``impossible`` finds the entries of a table of
distances that break the triangle inequality.
"""
