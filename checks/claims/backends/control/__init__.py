"""The adversary's best policy, state by state: the law from a class, the choice, and the stop."""
