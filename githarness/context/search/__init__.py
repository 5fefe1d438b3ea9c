"""Finding the files of a tree that matter to a brief."""

from githarness.context.search.ranking import Hit, Search

__all__ = ["Hit", "Search"]
