"""What `explain` reports."""
