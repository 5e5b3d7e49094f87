"""The same as `torchaam evaluate`."""

from torchaam.cli.main import program

if __name__ == "__main__":
    program("evaluate")
