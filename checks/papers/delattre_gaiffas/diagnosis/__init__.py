"""`diagnose`: the paper's assumptions and results, on a process that a user brings.

What the process's lines show is derived, and the rest is estimated from its paths. Once the
assumptions hold, the bounds are tested by the code in `stability` and `mixing` that `verify` uses.
"""
