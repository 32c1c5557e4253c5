"""Overrule the rows and distances that tie distant regions together, and so would fold the map.

Whatever its surroundings do not bear out is *suspect*. The graph is tried without its suspects, and
they are rejected only if that is clearly better. ``strays`` judges rows that lie off a surface,
``bridges`` rows that join two regions of data which does not lie flat, and ``wrong_rods`` the
distances of a given graph. Each recipe's ``overrule`` chooses among them. Start with ``strays``.
"""
