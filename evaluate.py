"""The same as `torchaam evaluate`."""

import sys

from torchaam.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
