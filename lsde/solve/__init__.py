"""From rods to a certified kernel and its spectrum."""
