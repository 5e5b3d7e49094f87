"""A labelling project on disk: its images, its landmarks, and what a person has done to them."""
