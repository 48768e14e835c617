"""When the search has found no violation: see what that is worth."""
