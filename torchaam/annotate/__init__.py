"""Labelling with the model in the loop.

`project` keeps the labels, `learning` trains on them, `model` suggests more, and `session` joins these.
None of them needs `server`, which only carries a session's `calls` to and from the `page`.
"""
