"""An agent's driver. It runs model steps and tool calls with the sender, deps and budget of each message."""
