"""Workflow generation, job sharding, and what steps need from GitHub Actions."""
