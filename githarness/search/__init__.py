"""Finding the files of a tree that matter to a brief."""

from githarness.search.ranking import Hit, Search

__all__ = ["Hit", "Search"]
