"""Does it hold when the inputs change?"""
