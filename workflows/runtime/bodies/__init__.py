"""Running the body of a step or call, watching it, and recording its outcome."""
