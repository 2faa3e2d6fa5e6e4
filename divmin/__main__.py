"""``python -m divmin`` is the ``divmin`` command."""

import sys

from divmin.cli import main

if __name__ == "__main__":
    sys.exit(main())
