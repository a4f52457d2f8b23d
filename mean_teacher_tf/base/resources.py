"""Finding the folders that are shipped with the package."""

from pathlib import Path

_PACKAGE = Path(__file__).parent.parent


def shipped_folder(name: str) -> Path:
    """A wheel carries flags/ and export/ inside the package. In a checkout they lie beside it."""
    return _PACKAGE / name if (_PACKAGE / name).is_dir() else _PACKAGE.parent / name
