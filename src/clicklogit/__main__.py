"""`python -m clicklogit`, the same as the `clicklogit` command."""

import sys

from .cli import main

if __name__ == "__main__":
    sys.exit(main())
