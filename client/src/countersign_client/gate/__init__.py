"""`countersign-gate`: run a command once, and only after someone else approves it."""
