"""Scoring a model and its prompts on changes whose defects are known."""
