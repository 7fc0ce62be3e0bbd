"""The timing script's code. `script.py` joins these modules into one file, which runs without tilesat.

The modules may therefore import only each other, the standard library and, inside functions, the vendor's
packages. No two may define the same name. They must run on Python 3.8, which some device hosts still have.
"""
