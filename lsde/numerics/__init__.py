"""Array helpers, and the means to compile and cache vector code."""
