"""The Supervisor: critique, anchoring and reflection."""
