"""Typed Cython between the Python layer and the C core. Every loop here releases the GIL."""
