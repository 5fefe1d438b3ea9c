"""Agents: personas that work on a proposal, for a task or after a review."""
