"""Images aligned, warped, averaged and morphed by their landmarks."""
