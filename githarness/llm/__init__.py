"""Providers, the one model client, budgets and prices."""
