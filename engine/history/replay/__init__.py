"""Running today's net code over a recorded history, to find the first difference."""
