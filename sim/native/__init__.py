"""What lets the engine be written as plain classes, and run as machine code.

`records` keeps objects in raw memory, where Python and machine code both reach them. `compiler`
has numba translate their methods, and `library` keeps the result between runs.
"""
