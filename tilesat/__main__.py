"""`python -m tilesat`."""

import sys

from tilesat.cli import main

if __name__ == "__main__":
    sys.exit(main())
