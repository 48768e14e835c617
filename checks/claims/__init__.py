"""Claims that users write, and the engine that decides them."""
