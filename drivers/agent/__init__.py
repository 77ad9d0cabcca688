"""The driver that joins an agent's model and tools to the sender, deps and budget of each message."""
