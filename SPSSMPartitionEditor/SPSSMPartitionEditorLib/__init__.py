"""Scene code, which needs MRML but no Qt, and in `panels` the parts of the module's panel."""
