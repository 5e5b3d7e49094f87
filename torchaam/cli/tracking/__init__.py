"""The parts of `torchaam track`."""
