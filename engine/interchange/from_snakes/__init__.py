"""Nets built in SNAKES, as nets that run here. Importing these modules imports SNAKES, which is slow."""
