"""From rows to rods: neighbours, edges, thinning, landmarks and outlier screening."""
