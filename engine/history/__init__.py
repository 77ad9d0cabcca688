"""Using what the log holds: looking back, replaying, auditing, exporting and migrating."""
