"""What lsde refuses to attempt. Assign to these to allow more on a larger machine."""

MEMORY_BYTES = 8e9  # predicted for one solve, or for one dense kernel
OPERATIONS = 1e14  # predicted for one solve: about half an hour at 50 GFlop/s
EXACT_ROWS = 200_000  # rows given to SDE
FACTORIZED_LANDMARKS = 100  # SCS's work grows as the sixth power of this
SCS_SECONDS = 1800.0  # for one solve by SCS, which then stops and warns
ANCHORS = 100_000  # with max_anchors="auto"
LAYOUT_ROWS = 2_000_000  # in memory, that are laid out as a whole; more go in tiles
TILE_ROWS = 100_000  # in a tile; also the most of a Dask input that are laid out as a whole
