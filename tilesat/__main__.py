"""`python -m tilesat`."""

from tilesat.cli import main

if __name__ == "__main__":
    main()
