"""The runtime (instruction set and threads), input checks, dot products and progress."""
