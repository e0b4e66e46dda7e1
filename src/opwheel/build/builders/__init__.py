"""The ways to run a job: through cibuildwheel, or on this machine with a provisioned compiler or its own."""
