"""Settings, pages, REST API, admin console and commands."""
