"""Which files in a tree may be images. Whatever is passed over and might matter is reported."""

import contextlib
import json
import os
import re
from pathlib import Path

from mean_teacher_tf.data.images import formats
from mean_teacher_tf.data.problems import Problem, Problems

MAX_FOLDERS_SAMPLED, ENOUGH_SAMPLED = 20, 200
# What systems and tools leave behind, and what we are in the middle of writing.
_CLUTTER = re.compile(
    r"__MACOSX|@eaDir|\._.*|\.(partial-.*|trash.*|git|svn|hg|dvc|venv|cache|.*_cache|thumbnails"
    r"|ipynb_checkpoints|appledouble|@__thumb)",
    re.IGNORECASE,
)


def _is_hidden(name: str) -> bool:
    """A name such as .22 is a number, not a way of hiding."""
    return name.startswith(".") and not name[1:2].isdigit()


def _is_run(folder: Path) -> bool:
    try:
        return {"format_version", "classes"} <= set(json.loads((folder / "run.json").read_bytes()))
    except OSError, ValueError, TypeError:
        return False


def _is_ours(folder: Path) -> bool:
    """Runs and sweeps land among the images when those are in the current folder."""
    inside = folder.iterdir() if folder.name in ("runs", "sweeps") else ()
    return any(_is_run(each) or os.path.isfile(each / "sweep.flags") for each in (folder, *inside))


def may_be_image(path: str) -> bool:
    """Going by the file's suffix or, without a usual one, by its first bytes."""
    stem, suffix = os.path.splitext(os.path.basename(path))
    if suffix.lower() in formats.SUFFIXES | formats.UNREAD_SUFFIXES:
        return True
    if not os.path.isfile(path):
        return not os.path.exists(path)  # a broken link may lead to anything
    numbered = not suffix and re.search(r"\d", stem)  # as scanners name their files
    return bool(numbered) or formats.is_recognised(path)


def children(folder: Path, problems: Problems) -> tuple[list[Path], list[str]]:
    """The subfolders to look in, and the files that may be images."""
    inside, files = [], []
    with os.scandir(folder) as found:
        entries = sorted(found, key=lambda entry: entry.name)
    for entry in (each for each in entries if not _CLUTTER.fullmatch(each.name)):
        is_folder = os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir()
        if _is_hidden(entry.name):
            if is_folder or formats.has_suffix(entry.name):
                problems.append(Problem(entry.path, "passed over", "its name starts with a dot"))
        elif is_folder:
            if not _is_ours(Path(entry.path)):
                inside.append(Path(entry.path))
        elif may_be_image(entry.path):
            files.append(entry.path)
    return inside, files


def walk(root: Path, problems: Problems, strict: bool = True) -> list[str]:
    """Every image in a tree. Links are followed, each folder once.

    A folder that may not be read is an error only if `strict`.
    """
    paths, seen, waiting = [], set(), [root]
    while waiting:
        folder = waiting.pop()
        if (real := os.path.realpath(folder)) not in seen:
            seen.add(real)
            try:
                inside, files = children(folder, problems)
            except PermissionError:
                if strict:
                    raise
                continue
            paths += files
            waiting += reversed(inside)
    return paths


def subfolders(folder: Path) -> list[Path]:
    return children(folder, [])[0]


def sample(root: Path, suffixes: tuple[str, ...] = ()) -> list[str]:
    """The files in a few of a tree's folders, to tell its format without listing all of it.

    They are images, or else the files with these `suffixes`.
    """
    paths: list[str] = []
    waiting = [root] if root.is_dir() else []
    for _ in range(MAX_FOLDERS_SAMPLED):
        if not waiting or len(paths) > ENOUGH_SAMPLED:
            break
        with contextlib.suppress(OSError):  # reading it will say what is wrong
            inside, images = children(folder := waiting.pop(), [])
            paths += files_in(folder, suffixes) if suffixes else images
            waiting += reversed(inside)
    return paths


def files_in(folder: Path, suffixes: tuple[str, ...]) -> list[str]:
    names = (name for name in sorted(os.listdir(folder)) if name.lower().endswith(suffixes))
    return [os.path.join(folder, name) for name in names if not _is_hidden(name)]


def walk_files(root: Path, suffixes: tuple[str, ...]) -> list[str]:
    """Every file in a tree that has one of these suffixes."""
    below = (each for each in subfolders(root) if not root.resolve().is_relative_to(each.resolve()))
    return files_in(root, suffixes) + [
        path for each in below for path in walk_files(each, suffixes)
    ]
