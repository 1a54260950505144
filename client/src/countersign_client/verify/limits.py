"""Every size past which the verifier refuses. An export has none: it is read a record at a time."""

MIB = 2**20
IN_MEMORY_BYTES = 128 * MIB  # A receipt, or whatever comes through a pipe.
RECORD_BYTES = 128 * MIB
SIGNATURE_BYTES = 4 * MIB  # An export's last line, which may name every workflow.
KEY_FILE_BYTES = 1 * MIB
