"""Place rows on a finished map, and measure that map.

Start at ``fitted_map``, which defines what a fitted model keeps. It places new rows by the
out-of-sample ``extension``. ``quality`` measures a map of points in memory, and ``survey`` both
places and measures rows that are too many for that. ``procrustes`` lays one map on another.
"""
