"""Who may decide a gate, what they decided, and what that allows."""
