"""A question's page."""
