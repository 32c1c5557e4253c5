"""Turn a certified kernel into a map with the columns that are shown. None of this is certified.

Start with ``unfolding.Unfolding``, which holds a solve. Its ``misfit`` says whether the kernel fits
those columns. If it does, ``isometric`` restores the lengths and gives a map at true scale. If not,
``layout`` draws neighbours together around the kernel's overall shape. Both end in a ``map.Map``.
Before that, ``verdict`` decides which rows and distances to overrule, as they would fold the map.
"""
