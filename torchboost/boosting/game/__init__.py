"""The zero-sum game: can a vote get every point right, and if not, which points block it?"""
