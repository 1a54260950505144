"""The durable engine: runs, the journal, suspensions, replay, timers and the workspace."""
