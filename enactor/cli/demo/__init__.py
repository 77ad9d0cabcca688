"""`enactor demo`: a story in chapters, each of which checks what it claims."""
