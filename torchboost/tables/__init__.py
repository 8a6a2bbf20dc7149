"""Frames and files as tables: reading them, and encoding their columns and labels."""
