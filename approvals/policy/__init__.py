"""A workflow's policy: its rules, what they ask of a gate, and how they change."""
