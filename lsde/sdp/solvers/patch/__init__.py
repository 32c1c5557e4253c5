"""The patch-tree solver: one large cone, split exactly into many small ones."""
