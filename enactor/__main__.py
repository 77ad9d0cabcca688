"""`python -m enactor` is the `enactor` command."""

from enactor.cli import main

if __name__ == "__main__":
    main()
