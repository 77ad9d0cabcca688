"""Moving a waiting enactment to a changed net."""
