"""Every rule but the link proof, by subject. docs/findings.md describes each code."""
