"""Sets of vectors, and graphs. A set is held as a graph with no edges."""
