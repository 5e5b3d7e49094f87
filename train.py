"""The same as `torchaam train`."""

from torchaam.cli.main import program

if __name__ == "__main__":
    program("train")
