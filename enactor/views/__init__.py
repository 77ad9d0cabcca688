"""What the command line, the API and notebooks share to present a run: view models, wording and the live view."""
