"""Is the test score real?"""
