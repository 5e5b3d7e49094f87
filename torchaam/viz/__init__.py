"""Drawing arrays. Nothing here knows a model."""
