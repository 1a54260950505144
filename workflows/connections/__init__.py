"""Which database connection the engine uses, and which workflow code does."""
