"""A workflow's policy: reading it, drafting a change, and proposing that."""
