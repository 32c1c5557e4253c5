"""Score rows as outliers, and make outliers for studies.

Start at ``screen``, which defines the score: a ``Screen`` holds reference points, and the limits
that rows are held to. It measures a row's ``features``, and on a sheet its ``residuals`` from a
tangent plane, and it excuses rare ``amounts``. ``reference`` makes a screen from a sample, without
its ``clutter``, and ``screening`` applies that to a whole input. ``novelty`` turns scores into
p-values, and ``attribution`` tells which columns make a row odd.

``contamination`` spoils rows, and ``corruption`` spoils distances. ``lsde.datasets`` exports both.
"""
