"""From radiographs to a bone: the start, the evidence, the solver and the published methods."""
