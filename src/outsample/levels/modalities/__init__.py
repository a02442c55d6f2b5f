"""Does it carry from one kind of input to another?"""
