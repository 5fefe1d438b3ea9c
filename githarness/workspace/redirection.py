"""Which place in the copy stands for a place in the user's working tree."""

import os
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Redirection:
    origins: list[Path]  # the repository's working trees, innermost first
    copy: Path
    exempt: list[Path]  # inside an origin, but not the project's code
    projects: dict[str, Path]  # the copy's Python projects, by the name they are installed under

    def __call__(self, path: Path) -> Path | None:
        real = Path(os.path.realpath(path))
        if not any(map(real.is_relative_to, self.exempt)):
            for origin in filter(real.is_relative_to, self.origins):
                return self.copy / real.relative_to(origin)
        return None

    def text(self, value: str) -> str:
        """The same for text that may or may not be an absolute path."""
        is_path = os.path.isabs(value) and "\0" not in value
        return str(self(Path(value)) or value) if is_path else value
