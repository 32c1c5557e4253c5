"""The polish: make a map at true scale from a kernel that fits the columns shown.

Start with ``refinement``, which chooses among the steps. ``tangent_alignment`` removes a sheet's
creases, ``loops`` opens a closed curve, and ``majorisation`` restores the lengths of the rods, in
the ``regions`` of a large graph. ``carry`` extends the result from the landmarks to all the
anchors, and ``slack`` lets the wrong lengths of a given graph give way.
"""
