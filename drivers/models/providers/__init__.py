"""One module for each vendor's wire format, and `registry`, which maps provider names to them."""
