"""Scene code, which needs MRML but no Qt, and in `panels` one panel per step."""
