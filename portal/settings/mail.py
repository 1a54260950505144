"""Mail and chat notifications."""
