"""Passkeys, with which people approve where a rule asks for one. They sign nobody in."""
