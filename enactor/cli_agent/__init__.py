"""The command line's own agent. All that it is made from is recorded, so `resume` or a worker can make it again."""
