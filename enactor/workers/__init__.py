"""The public `Worker`, and how it tells which stored runs it has the code for."""
