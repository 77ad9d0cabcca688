"""The async shell around the kernel: drivers, commits, leases and subscribers."""
