"""Each vendor's protocol: how a request is written and a reply is read. Nothing here does I/O."""
