"""Records, states and the rules between them. No I/O."""
