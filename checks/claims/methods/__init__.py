"""Ways to find the values of a claim's P and E terms, and to confirm them."""
