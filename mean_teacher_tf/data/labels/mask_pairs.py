"""Which mask file belongs to which image, going by their names."""

import collections
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data.images import formats, scan
from mean_teacher_tf.data.labels import class_names, mask_files

_MASK_WORDS = r"masks?|labels?|annotations?|anno?|seg(mentation)?s?|gt|(ground.?)?truth|manual\d?"
MASK_FOLDER = re.compile(
    rf"(?<![a-z])({_MASK_WORDS})(?![a-z])|^(segmentation|gt)|masks?$", re.IGNORECASE
)
_MASK_ENDING = re.compile(rf"[_\-. ]({_MASK_WORDS})(_\d)?$", re.IGNORECASE)
_WORD = re.compile(r"\d+|[^\W\d_]+|.", re.DOTALL)
FILES_LOOKED_AT, NAMES_COMPARED = 3, 500


class _Match(NamedTuple):
    images: list[str]
    image_affix: str  # the ending, or the beginning, that only the image's name has
    mask_affix: str


def relative_stem(path: str, root: Path | str) -> str:
    """The path below `root`, without the extension of an image or a LabelMe file."""
    below = os.path.relpath(path, root)
    has_suffix = formats.has_suffix(below) or below.lower().endswith(".json")
    return os.path.splitext(below)[0] if has_suffix else below


def pair(images: Sequence[str], masks: Sequence[str], roots: tuple[Path, Path]) -> dict[str, str]:
    """Each image's mask. `roots` are the folders of the two. Every mask must have its image."""
    matches, mask_of = _matches(images, masks, roots), dict[str, str]()
    usual = _usual_affix(matches)
    for mask, match in matches.items():
        if len(match.images) > 1:
            first, second = match.images[:2]
            raise UserError(f"The mask {mask} fits both {first} and {second}. Rename one.")
        if (other := mask_of.setdefault(match.images[0], mask)) != mask:
            pattern = Path(roots[1], "*" + _ending(mask, match)).as_posix()
            raise UserError(
                f"{match.images[0]} has two masks, {other} and {mask}. Choose one kind with "
                f"--masks, as in --masks='{pattern}'."
            )
    for mask in masks:
        if mask not in matches or not _is_regular(matches[mask], usual):
            raise UserError(f"The mask {mask} has no image of the same name in {roots[0]}.")
    return mask_of


def are_paired(image_folder: Path, mask_folder: Path) -> bool:
    """Whether the second folder's files are masks of the first's, going by a sample."""
    masks, is_named = scan.sample(mask_folder), MASK_FOLDER.search(mask_folder.name)
    if is_named:
        images = scan.walk(image_folder, [], strict=False)
    else:  # it is probably a class, so little time is spent on it
        images, masks = scan.sample(image_folder)[:NAMES_COMPARED], masks[:NAMES_COMPARED]
    matches = _matches(images, masks, (image_folder, mask_folder))
    if 2 * len(matches) <= len(masks) or not _look_like_masks(masks):
        return False
    return bool(is_named) or not _look_like_masks([each.images[0] for each in matches.values()])


def beside(paths: Sequence[str]) -> list[str]:
    """Those that are masks of others in their folder: X_mask.png, or X.png beside X.jpg."""
    stems = {path: os.path.splitext(path)[0] for path in paths}
    photos = {stems[path] for path in paths if not path.lower().endswith(".png")}
    kinds = collections.defaultdict(list)
    for path, stem in stems.items():
        if ending := _MASK_ENDING.search(stem):
            kinds[ending[0].lower()].append(path)
        elif stem in photos and path.lower().endswith(".png"):
            kinds[""].append(path)
    masks = {path for kind in kinds.values() if _look_like_masks(kind) for path in kind}
    if not masks:
        return []
    root = Path(os.path.commonpath(map(os.path.dirname, paths)))
    matches = _matches([path for path in paths if path not in masks], sorted(masks), (root, root))
    folders = (map(os.path.dirname, (mask, match.images[0])) for mask, match in matches.items())
    return sorted(masks) if 2 * sum(one == other for one, other in folders) > len(masks) else []


def without_masks(paths: Sequence[str]) -> list[str]:
    """Without the masks of any ending that lie beside their images."""
    stems = {os.path.splitext(path)[0] for path in paths}

    def is_mask(path: str) -> bool:
        cuts = list(_cuts(os.path.splitext(path)[0], 1))[1:]
        has_image = any(os.path.join(folder, core) in stems for folder, core, _ in cuts)
        return has_image and mask_files.looks_like_a_mask(path)

    return list(itertools.filterfalse(is_mask, paths))


def _look_like_masks(paths: Sequence[str]) -> bool:
    some = paths[:: max(1, len(paths) // FILES_LOOKED_AT)][:FILES_LOOKED_AT]
    return 2 * sum(map(mask_files.looks_like_a_mask, some)) > len(some)


def _matches(
    images: Sequence[str], masks: Sequence[str], roots: tuple[Path, Path]
) -> dict[str, _Match]:
    """Names may differ by an ending, or else by a beginning. Masks may lie in one flat folder."""
    names, mask_names = (
        {path: class_names.folded(relative_stem(path, root)) for path in paths}
        for paths, root in zip((images, masks), roots, strict=True)
    )
    flat, flat_masks = (
        {p: os.path.basename(n) for p, n in each.items()} for each in (names, mask_names)
    )
    if len({os.path.dirname(name) for name in mask_names.values()}) > 1:
        flat_masks = {}
    best: dict[str, _Match] = {}
    for reading in ((names, mask_names, 1), (names, mask_names, -1), (flat, flat_masks, 1)):
        if len(best) < len(masks):
            best = max(best, _by_common_part(*reading), key=len)
    return best


def _by_common_part(
    images: dict[str, str], masks: dict[str, str], direction: int
) -> dict[str, _Match]:
    """An image's name may lose only an affix that most images in its folder share."""
    cuts = [(path, *cut) for path, name in images.items() for cut in _cuts(name, direction)]
    folder_sizes = collections.Counter(map(os.path.dirname, images.values()))
    affix_counts = collections.Counter((folder, affix) for _, folder, _, affix in cuts)
    index = collections.defaultdict(list)
    for path, folder, core, affix in cuts:
        if not affix or 2 * affix_counts[folder, affix] > max(folder_sizes[folder], 2):
            index[folder, core].append((affix, path))
    matches = {}
    for mask, name in masks.items():
        for folder, core, affix in _cuts(name, direction):
            if fits := index.get((folder, core)):
                shortest = min((each for each, _ in fits), key=len)
                paths = [path for each, path in fits if each == shortest]
                matches[mask] = _Match(paths, shortest, affix)
                break
    return matches


def _cuts(name: str, direction: int) -> Iterator[tuple[str, str, str]]:
    """A name's folder, with each way to cut the rest into a core and an ever longer affix."""
    folder, own = os.path.split(name)
    words = _WORD.findall(own)[::direction]
    for count in range(len(words), 0, -1):
        if count == len(words) or words[count - 1].isalnum():
            yield folder, "".join(words[:count][::direction]), "".join(words[count:][::direction])


def _usual_affix(matches: dict[str, _Match]) -> str:
    counts = collections.Counter(match.mask_affix for match in matches.values())
    return max(counts, key=lambda affix: (counts[affix], -len(affix)), default="")


def _is_regular(match: _Match, usual: str) -> bool:
    """With an affix of its own, a_2.png is the mask of a missing image, and not of a.jpg."""
    return match.mask_affix in (usual, "") or bool(_MASK_ENDING.fullmatch(match.mask_affix))


def _ending(mask: str, match: _Match) -> str:
    stem, suffix = os.path.splitext(mask)
    return stem[len(stem) - len(match.mask_affix) :] + suffix
