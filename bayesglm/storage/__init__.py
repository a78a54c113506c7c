"""Fits in files.

docs/file-format.md defines the format, and every later release must read it. So each key is spelt out in this package
and none is taken from a class's fields, which stay free to change.
"""
