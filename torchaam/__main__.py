from torchaam.cli.main import program

program()
