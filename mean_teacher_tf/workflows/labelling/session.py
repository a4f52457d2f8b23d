"""The labelling page's queries and actions. None of them waits for the model."""

import functools
import itertools
import random
import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.base.hashing import hex_digest
from mean_teacher_tf.data.labels import class_names
from mean_teacher_tf.data.records import RANDOM, RANDOM_FRACTION, SUGGESTED
from mean_teacher_tf.workflows.labelling import browsing
from mean_teacher_tf.workflows.labelling.annotation_store import AnnotationStore
from mean_teacher_tf.workflows.labelling.annotations import BLANK, Annotation, Annotations
from mean_teacher_tf.workflows.labelling.images import Images
from mean_teacher_tf.workflows.labelling.notes import Notes, deal_keys, forget_reserved_keys
from mean_teacher_tf.workflows.labelling.suggestions import Suggestions

BATCH_SIZE = 15
BATCH_WITHOUT_MODEL = 5  # all random, and few, since the model will soon suggest better ones
PAGE_SIZE, MAX_DOUBTFUL, MAX_ALIKE, NEAREST = 120, 48, 59, 3
MAX_SHOWN = 60  # of the rows that a table has waiting
SAMPLE_SIZE, SAMPLE_STEP = 2000, 500  # unlabelled images for the model in the background
Json = dict[str, Any]


class Status(NamedTuple):
    """What the model in the background is doing."""

    kind: str  # starting, encoding, training, ready or failed
    text: str = ""
    done: int = 0
    total: int = 0


class Change(NamedTuple):
    id: str
    label: str
    skipped: bool
    was: str  # the label that the page last saw, so that no other tab's work is overwritten
    unknown: str = ""
    confirmed: bool = False


class Session:
    def __init__(self, store: AnnotationStore, images: Images) -> None:
        self.store, self.images = store, images
        self.label_format = store.label_format
        self.suggestions, self.status = Suggestions(), Status("starting")
        self.bits: int | None = None
        self.history: dict[int, Json] = {}  # the estimates so far, by how many labels they had
        self.retry = threading.Event()  # a failed model waits for this
        self._dealing = threading.Lock()
        self.notes = Notes(store.file)
        forget_reserved_keys(self.notes)
        self._emptied: set[str] = set()  # images whose label was taken away, and may come back
        self._counted: tuple[Annotations, Json] | None = None

    def sample(self) -> list[str]:
        """The unlabelled images that the model sees. They are topped up in large steps."""
        shuffled = self.images.shuffled
        sample: list[str] = []
        for start in range(0, len(shuffled), SAMPLE_STEP):
            some = shuffled[start : start + SAMPLE_STEP]
            sample += [path for path in some if not self.store.get(path).label]
            if len(sample) > SAMPLE_SIZE - SAMPLE_STEP:
                break
        return sample

    def set_suggestions(self, suggestions: Suggestions) -> None:
        self.suggestions = suggestions
        history = {n: point for n, point in self.history.items() if n < suggestions.labels}
        if suggestions.metrics:
            history[suggestions.labels] = {"labels": suggestions.labels, **suggestions.metrics}
        self.history = history

    def state(self, ids: Iterable[str] = ()) -> Json:
        """All that the page shows besides the images, and the annotations of those in `ids`."""
        try:
            self.store.refresh()
            fault = ""
        except (UserError, OSError) as error:
            fault = str(error)
        suggestions, path_of = self.suggestions, self.images.path_of
        return self._counts(self.store.annotations) | {
            "keys": self.keys(),
            "table": self.store.file.name,
            "has_tags": self.label_format.has_tags,
            "fault": fault,
            "restored": self.store.restored,
            "status": self.status._asdict(),
            "trained_on": suggestions.labels,
            "metrics": suggestions.metrics,
            "notes": suggestions.notes,
            "labels_needed": suggestions.labels_needed,
            "history": list(self.history.values()),
            "weakest_class": suggestions.weakest_class,
            "to_review": len(self._doubtful()) + len(suggestions.unfamiliar),
            "marks": {each: self._annotation(path_of[each]) for each in ids if each in path_of},
        }

    def keys(self, reserved: Sequence[str] = ()) -> list[str]:
        """The class of each key. A tag that is `reserved` gets one before it has a label."""
        with self._dealing:
            names = list(map(self.label_format.checked, reserved))
            return deal_keys(self.notes, list(self._spellings().values()), names)

    def _counts(self, annotations: Annotations) -> Json:
        if self._counted is None or self._counted[0] is not annotations:
            self.images.allow(annotations)
            counts = self.label_format.counts(annotations)
            offers_folders = not (counts or self.label_format.has_tags)
            folders = self.images.by_folder.values() if offers_folders else ()
            totals = {
                "classes": list(counts.items()),
                "labeled": sum(bool(each.label) for each in annotations.values()),
                "skipped": sum(each.skipped and not each.label for each in annotations.values()),
                "total": len(self.images.path_of),
                "folders": class_names.names(folders),
                "labels_digest": self._digest(annotations),
            }
            self._counted = annotations, totals
        return self._counted[1]

    def _digest(self, annotations: Annotations) -> str:
        """It changes with any label, and not with the order of the rows."""
        labeled = ((path, each) for path, each in annotations.items() if each.label)
        rows = sorted((self.images.id_of(path), each.label, each.unknown) for path, each in labeled)
        return hex_digest(ascii(rows).encode())

    def _spellings(self) -> dict[str, str]:
        """The table's classes by their keys."""
        classes = self._counts(self.store.annotations)["classes"]
        return {class_names.key(name): name for name, _ in classes}

    def _as_spelt(self, guess: str, known: dict[str, str]) -> str:
        """A model's guess in the table's present spelling. It is empty if a class has gone."""
        names = [known.get(class_names.key(name), "") for name in self.label_format.names(guess)]
        return self.label_format.label(names) if guess and all(names) else ""

    def _annotation(self, path: str) -> Json:
        annotation = self.store.get(path)
        shown = annotation._replace(unknown=self._unknown(annotation))._asdict()
        return {name: shown[name] for name in ("label", "skipped", "unknown", "confirmed")}

    def _unknown(self, annotation: Annotation) -> str:
        """Without the tags that have gone since, or that the image has been given."""
        if not annotation.unknown:
            return ""
        keys = self.label_format.key(annotation.unknown) or frozenset()
        keys -= self.label_format.key(annotation.label) or frozenset()
        return self.label_format.unknown(n for key, n in self._spellings().items() if key in keys)

    def _card(self, path: str, **more: Any) -> Json:
        named = {"id": self.images.id_of(path), "name": self.images.name_of(path)}
        return named | self._annotation(path) | more

    def batch(self, passed: Collection[str] = ()) -> list[Json]:
        """The images that wait in the table. If there are none, new ones are first put there.

        Some images with an unknown tag come too, but not those whose ids are in `passed`.
        """
        with self.store.locked():
            is_done = not any(each.is_waiting for each in self.store.annotations.values())
            if is_done and (picks := self._pick()):
                self.store.put(picks)
            annotations = self.store.annotations
        known, cards = self._spellings(), []
        for path in [path for path, each in annotations.items() if each.is_waiting][:MAX_SHOWN]:
            # A guess beside a random pick would sway the labels by which the model is judged.
            is_random = annotations[path].picked == RANDOM
            name, confidence = self.suggestions.guesses.get(path, ("", 0.0))
            guess = "" if is_random else self._as_spelt(name, known)
            more = {"guess": guess, "confidence": confidence if guess else None}
            cards.append(self._card(path, random=is_random, **more))
        again = (path for path, each in annotations.items() if self._unknown(each))
        again = (path for path in again if self.images.id_of(path) not in passed)
        return cards + [self._card(path) for path in itertools.islice(again, BATCH_SIZE)]

    def browse(self, kind: str, value: str, start: int) -> Json:
        """A page of the images that pass a filter. For the kind "like", `value` is an id."""
        if kind == "like":
            path = self.images.path_of.get(value, "")
            paths = [path, *itertools.islice(browsing.alike(path, self.suggestions), MAX_ALIKE)]
        else:
            paths = browsing.matching(kind, value, self.store, self.images)
        start = max(0, min(start, len(paths) - 1)) // PAGE_SIZE * PAGE_SIZE
        cards = list(map(self._card, paths[start : start + PAGE_SIZE]))
        return {"cards": cards, "start": start, "total": len(paths), "page_size": PAGE_SIZE}

    def why(self, image_id: str) -> Json:
        """The model's answer for an image, and the labelled images that are most like it."""
        path, suggestions = self._explainable(image_id), self.suggestions
        labeled = (p for p in browsing.alike(path, suggestions) if self.store.get(p).label)
        guess, confidence = suggestions.guesses[path]
        nearest = list(map(self._card, itertools.islice(labeled, NEAREST)))
        guess = self._as_spelt(guess, self._spellings())
        return {"guess": guess, "confidence": confidence, "nearest": nearest}

    def heatmap(self, image_id: str) -> Any:
        path, draw = self._explainable(image_id), self.suggestions.draw_heatmap
        assert draw is not None
        return draw(path)

    def _explainable(self, image_id: str) -> str:
        path = self.images.path_of.get(image_id, "")
        if path not in self.suggestions.guesses:
            raise UserError("The model has no answer for this image yet.")
        if self.store.get(path).picked == RANDOM and not self.store.get(path).label:
            raise UserError("This image is a random check of the model, so label it first.")
        return path

    def _pick(self) -> dict[str, Annotation]:
        annotations, suggestions = self.store.annotations, self.suggestions
        picks: dict[str, Annotation] = {}

        def add(paths: Iterable[str], picked: str, up_to: int) -> None:
            free = (p for p in paths if self.store.get(p) == BLANK and p not in picks)
            for path in itertools.islice(
                filter(self.images.opens, free), max(0, up_to - len(picks))
            ):
                picks[path] = Annotation(picked=picked)

        def at_random() -> Iterator[str]:
            sample = self.sample()
            seed = sum(each != BLANK for each in annotations.values())
            random.Random(seed).shuffle(sample)
            everything = itertools.chain(sample, self.images.shuffled)
            return (path for path in everything if path not in suggestions.duplicates)

        add(at_random(), RANDOM, round(RANDOM_FRACTION * BATCH_SIZE))
        add(suggestions.queue, SUGGESTED, BATCH_SIZE)
        add(at_random(), RANDOM, BATCH_WITHOUT_MODEL)
        if not picks:  # only near-duplicates are left
            add(self.images.shuffled, SUGGESTED, BATCH_SIZE)
        return picks

    def _doubtful(self) -> list[tuple[str, str]]:
        """Paths and the model's own classes, for the labels that have not been changed since."""
        known, key = self._spellings(), self.label_format.key
        return [
            (path, self._as_spelt(guess, known))
            for path, label, guess in self.suggestions.doubtful
            if key(self.store.get(path).label) == key(label) and not self.store.get(path).confirmed
        ][:MAX_DOUBTFUL]

    def review(self) -> Json:
        return {
            "doubtful": [self._card(path, guess=guess) for path, guess in self._doubtful()],
            "unfamiliar": [self._card(path) for path in self.suggestions.unfamiliar],
        }

    def change(self, changes: Sequence[Change], is_undo: bool = False) -> Json:
        """Return the changes that would undo these, and the ids that another tab had changed."""
        with self.store.locked():
            wanted, conflicts = {}, []
            known, key = self._spellings(), self.label_format.key
            for image_id, label, skipped, was, unknown, confirmed in changes:
                if image_id not in self.images.path_of:
                    raise UserError("That image is not among those listed. Reload the page.")
                path = self.images.path_of[image_id]
                annotation = self.store.get(path)
                if key(annotation.label) not in (key(was), key(label)):
                    conflicts.append(image_id)
                    continue
                names = list(map(self.label_format.checked, self.label_format.names(label)))
                if not annotation.label:
                    names = [known.get(class_names.key(name), name) for name in names]
                label = label and self.label_format.label(names)
                # An image that is new to the table was found by the model's review.
                is_new = annotation == BLANK and path not in self._emptied
                picked = SUGGESTED if is_new and label else annotation.picked
                if annotation.label and not label:
                    self._emptied.add(path)
                unknown = self.label_format.unknown(self.label_format.names(label and unknown))
                wanted[path] = Annotation(label, picked, skipped and not label, unknown, confirmed)
            answer = self._apply(wanted if is_undo else self._with_late_tags(wanted))
            return answer | {"conflicts": conflicts}

    def _with_late_tags(self, wanted: Annotations) -> Annotations:
        """A tag that these are the first to have is unknown for all other labelled images."""
        known, names = self._spellings(), self.label_format.names
        given = (name for each in wanted.values() for name in names(each.label))
        late = [name for name in given if class_names.key(name) not in known]
        if not self.label_format.unknown(late):
            return wanted
        earlier = {
            path: each._replace(unknown=self.label_format.unknown([*names(each.unknown), *late]))
            for path, each in self.store.annotations.items()
            if each.label and path not in wanted
        }
        return {**wanted, **earlier}

    def rename(self, old: str, new: str) -> Json:
        """Renaming a class to another one's name merges the two."""
        new, keys = self.label_format.checked(new), {class_names.key(old), class_names.key(new)}

        def renamed(text: str) -> list[str]:
            return [new if class_names.key(n) in keys else n for n in self.label_format.names(text)]

        @functools.cache
        def changed(each: Annotation) -> Annotation:
            label = self.label_format.label(renamed(each.label))
            return each._replace(
                label=label, unknown=self.label_format.unknown(renamed(each.unknown))
            )

        with self.store.locked():
            annotations = self.store.annotations
            return self._apply(
                {path: changed(each) for path, each in annotations.items() if each.label}
            )

    def adopt(self, found: Annotations, even_if_removed: bool = False) -> Json:
        """Take over labels from elsewhere, for the images that the page has had no answer for."""
        with self.store.locked():
            removed = () if even_if_removed else self.store.journal.ever_labeled()
            free = (p for p in found if not (self.store.get(p).is_answered or p in removed))
            return self._apply({path: found[path] for path in free if found[path].label})

    def _apply(self, wanted: Annotations) -> Json:
        before = {path: self.store.get(path) for path in wanted}
        changed = {path: new for path, new in wanted.items() if new != before[path]}
        if changed:
            self.keys()  # before and after, so that each change deals the keys on its own
            self.store.put(changed)
            self.keys()
        undo = (
            before[path]._asdict()
            | {"id": self.images.id_of(path), "name": self.images.name_of(path), "was": new.label}
            for path, new in changed.items()
        )
        return {"undo": list(undo)}
