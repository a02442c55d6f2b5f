"""Does it rely on the right things?"""
