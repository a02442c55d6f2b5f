"""Arrays in, numbers out. Nothing here knows about files, models or reports."""
