"""Models, tools and humans: all that touches the world."""
