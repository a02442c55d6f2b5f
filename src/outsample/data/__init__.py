"""Files and Python objects to `Samples`, with one module for each kind of input."""
