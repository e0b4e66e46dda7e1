"""Runs smoke tests on another machine's GPU: one bundle goes in through a command, and the reports come back."""
