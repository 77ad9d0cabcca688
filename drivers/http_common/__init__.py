"""What every HTTP client here shares: checks of URLs and headers, their secrets, and trusted certificates."""
