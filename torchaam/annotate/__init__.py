"""Labelling with the model in the loop.

`project` keeps the labels, `learning` trains on them and suggests more, and `session` joins the two.
None of these needs `server`, which only carries a session's calls to and from the `page`.
"""
