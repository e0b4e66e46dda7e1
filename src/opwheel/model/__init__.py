"""Pure values and rules: platforms, what a wheel serves, whether it fits, and what was proven."""
