"""A vote of rules as a scorecard: whole points, and a page from which anyone can repeat its predictions."""
