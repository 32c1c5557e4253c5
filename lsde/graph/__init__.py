"""From rows to rods: points under a metric, their neighbours, edges and parts."""
