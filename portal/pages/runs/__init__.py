"""The list of runs, the run page, Stuck and the start form."""
