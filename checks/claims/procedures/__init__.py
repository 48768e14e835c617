"""Claims about a statistical procedure that is given as code: a confidence interval, or a test.

Both say that the function fails with a probability of at most α. A test is treated as an interval
for the target 0, which is the whole line if it accepts and empty if it rejects.
"""
