"""The pages that reviewers use. Each view looks one thing up, calls one action, and renders."""
