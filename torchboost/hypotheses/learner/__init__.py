"""Outside learners as a class of hypotheses."""
