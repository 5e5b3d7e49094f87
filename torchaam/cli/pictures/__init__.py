"""What `torchaam pictures` reads, makes and writes."""

KINDS = ("aligned", "warped", "average", "morph")  # each is written to a folder of its name
