"""Check a sparse graph of neighbours that the user supplies, and turn it into distances.

Start at ``checks``. It reads the graph's ``entries`` without their padding, chooses their
``edge_lengths``, and tests that the graph has the ``row_order`` of X.
"""
