"""A tree laid out on disk, away from the user's files, with the project's dependencies borrowed."""
