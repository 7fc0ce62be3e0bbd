"""The timing script's code. `script.py` joins these modules into one file, which runs without tilesat.

So they import only each other, the standard library and, late, the vendor's packages; no two of them define
the same name; and they keep to Python 3.8, which is still found beside devices.
"""
