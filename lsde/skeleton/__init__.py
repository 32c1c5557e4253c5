"""The points that go into the solve, and their rods: every row, or landmarks."""
