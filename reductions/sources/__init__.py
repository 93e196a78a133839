"""The problems that reductions start from: their instances, files, oracles and solutions."""
