"""The same as `torchaam train`."""

import sys

from torchaam.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
