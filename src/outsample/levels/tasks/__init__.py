"""Does it extend to classes it never saw?"""
