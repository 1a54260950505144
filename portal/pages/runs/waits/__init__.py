"""How each kind of wait reads on a run's pages. `kinds.py` has the table."""
