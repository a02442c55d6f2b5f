"""What the report of `train` says: how one run went, and how several compare."""
