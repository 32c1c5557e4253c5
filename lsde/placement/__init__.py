"""Out-of-sample extension: placing rows among points that have coordinates."""
