"""What is said of a run, in words or as JSON. The command line, the API and the notebook displays all share it."""
