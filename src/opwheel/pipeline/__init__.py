"""Runs the stages for each build: their order, what can be skipped, and what runs side by side."""
