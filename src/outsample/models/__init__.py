"""Every form of M behind one interface, `Model`. Only `networks/` imports torch, and only when it must run."""
