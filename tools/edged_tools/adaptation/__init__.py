"""`edged-tools fit-adaptation`: fits the two regressions of adaptation on simulated homes."""
