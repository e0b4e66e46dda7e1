"""Bringing an existing package in: its first matrix, and its loader."""
