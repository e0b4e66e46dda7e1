"""GitHub Actions: the generated workflows, their jobs, and the steps that they call."""
