import sys

from torchaam.cli.main import main

sys.exit(main())
