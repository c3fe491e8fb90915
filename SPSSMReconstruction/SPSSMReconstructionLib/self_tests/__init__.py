"""The self-tests, which drive the real panels."""
