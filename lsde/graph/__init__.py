"""What kind of data some points are, and the edges among them."""
