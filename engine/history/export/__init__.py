"""Writing enactments to files, and reading them back."""
