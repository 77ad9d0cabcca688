"""Sample nets, agents and runs that several tests use."""
