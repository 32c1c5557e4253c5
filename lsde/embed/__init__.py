"""From the kernel to the columns shown. None of this is certified."""
