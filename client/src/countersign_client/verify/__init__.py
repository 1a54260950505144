"""`countersign-verify`: checks a receipt or an export with public keys alone, and no network."""
