"""One file for each verb. Each is a Python function and a command, and imports little until it is called."""
