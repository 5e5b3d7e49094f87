"""What a model file holds. Each part is a torch module whose `forward` defines it by tensor ops."""
