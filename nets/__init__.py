"""The nets that come with Enactor: agents, workflow patterns and the shared board."""
