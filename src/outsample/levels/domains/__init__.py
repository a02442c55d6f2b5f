"""Does it hold at a source or a time it never saw?"""
