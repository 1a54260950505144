#!/usr/bin/env python
"""The same as the installed `countersign` command."""

from portal.cli import main

if __name__ == "__main__":
    main()
