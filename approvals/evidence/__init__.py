"""What an auditor needs: checking the audit, exporting it, and removing old content."""
