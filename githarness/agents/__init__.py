"""Agents: one loop, personas as data, and tools that write only to a proposal."""
