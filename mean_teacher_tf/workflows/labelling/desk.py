"""What the person at the page can ask for and do. Every method answers at once."""

import itertools
import random
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from mean_teacher_tf.base.errors import UserError
from mean_teacher_tf.data import classes, pictures
from mean_teacher_tf.data.tables import RANDOM, RANDOM_SHARE, SUGGESTED
from mean_teacher_tf.workflows.labelling.advice import Advice
from mean_teacher_tf.workflows.labelling.book import Book
from mean_teacher_tf.workflows.labelling.images import Images
from mean_teacher_tf.workflows.labelling.marks import UNTOUCHED, Mark, Marks, Spelling

BATCH_SIZE = 15
BATCH_WITHOUT_ADVICE = 5  # all random, and few, since advice is on its way
MOST_SHOWN = 60  # of the rows that a table has waiting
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


class Desk:
    def __init__(self, book: Book, images: Images) -> None:
        self.book, self.images = book, images
        self.spelling = Spelling(has_tags=book.task == "multilabel")
        self.advice, self.status = Advice(), Status("starting")
        self.bits: int | None = None
        self.history: dict[int, Json] = {}  # the estimates so far, by how many labels they had
        self.retry = threading.Event()  # a failed model waits for this
        self._emptied: set[str] = set()  # images whose label was taken away, and may come back
        self._counted: tuple[Marks, Json] | None = None

    def sample(self) -> list[str]:
        """The unlabelled images that the model sees. They are topped up in large steps."""
        marks, shuffled = self.book.marks, self.images.shuffled
        sample: list[str] = []
        for start in range(0, len(shuffled), SAMPLE_STEP):
            some = shuffled[start : start + SAMPLE_STEP]
            sample += [path for path in some if not marks.get(path, UNTOUCHED).label]
            if len(sample) > SAMPLE_SIZE - SAMPLE_STEP:
                break
        return sample

    def take_advice(self, advice: Advice) -> None:
        self.advice = advice
        history = {count: point for count, point in self.history.items() if count < advice.labels}
        if advice.figures:
            history[advice.labels] = {"labels": advice.labels, **advice.figures}
        self.history = history

    def state(self, ids: Iterable[str] = ()) -> Json:
        """All that the page shows beside the images, and the present marks of those in `ids`."""
        try:
            self.book.refresh()
            fault = ""
        except (UserError, OSError) as error:
            fault = str(error)
        marks, advice, path_of = self.book.marks, self.advice, self.images.path_of
        return self._counts(marks) | {
            "table": self.book.file.name,
            "has_tags": self.spelling.has_tags,
            "fault": fault,
            "restored": self.book.restored,
            "status": self.status._asdict(),
            "trained_on": advice.labels,
            "figures": advice.figures,
            "notes": advice.notes,
            "labels_needed": advice.labels_needed,
            "history": list(self.history.values()),
            "neediest": advice.neediest,
            "to_review": len(self._doubtful()) + len(advice.unfamiliar),
            "marks": {each: self._mark(path_of[each]) for each in ids if each in path_of},
        }

    def _counts(self, marks: Marks) -> Json:
        if self._counted is None or self._counted[0] is not marks:
            self.images.allow(marks)
            counts = self.spelling.counts(marks)
            folders = (
                ()
                if counts or self.spelling.has_tags
                else classes.names(self.images.by_folder.values())
            )
            figures = {
                "classes": list(counts.items()),
                "labeled": sum(bool(mark.label) for mark in marks.values()),
                "skipped": sum(mark.skipped and not mark.label for mark in marks.values()),
                "total": len(self.images.path_of),
                "folders": folders,
            }
            self._counted = marks, figures
        return self._counted[1]

    def _spellings(self) -> dict[str, str]:
        """The table's classes by their keys."""
        return {classes.key(name): name for name, _ in self._counts(self.book.marks)["classes"]}

    def _as_spelt(self, guess: str, known: dict[str, str]) -> str:
        """A model's guess in the table's present spelling. It is empty if a class has gone."""
        names = [known.get(classes.key(name), "") for name in self.spelling.names(guess)]
        return self.spelling.label(names) if guess and all(names) else ""

    def _mark(self, path: str) -> Json:
        mark = self.book.marks.get(path, UNTOUCHED)
        return {"label": mark.label, "skipped": mark.skipped}

    def _card(self, path: str, **more: Any) -> Json:
        named = {"id": self.images.id_of(path), "name": self.images.name_of(path)}
        return named | self._mark(path) | more

    def batch(self) -> list[Json]:
        """The images that wait in the table. If there are none, new ones are first put there."""
        with self.book.held():
            is_done = not any(mark.is_waiting for mark in self.book.marks.values())
            if is_done and (picks := self._pick()):
                self.book.put(picks)
            marks = self.book.marks
        known = self._spellings()
        cards = []
        for path in [path for path, mark in marks.items() if mark.is_waiting][:MOST_SHOWN]:
            # A guess beside a random pick would sway the labels by which the model is judged.
            is_random = marks[path].picked == RANDOM
            name, confidence = self.advice.guesses.get(path, ("", 0.0))
            guess = "" if is_random else self._as_spelt(name, known)
            more = {"guess": guess, "confidence": confidence if guess else None}
            cards.append(self._card(path, random=is_random, **more))
        return cards

    def _pick(self) -> dict[str, Mark]:
        marks, advice = self.book.marks, self.advice
        picks: dict[str, Mark] = {}

        def add(paths: Iterable[str], picked: str, up_to: int) -> None:
            free = (p for p in paths if marks.get(p, UNTOUCHED) == UNTOUCHED and p not in picks)
            for path in itertools.islice(filter(_opens, free), max(0, up_to - len(picks))):
                picks[path] = Mark(picked=picked)

        def at_random() -> Iterator[str]:
            sample = self.sample()
            random.Random(sum(mark != UNTOUCHED for mark in marks.values())).shuffle(sample)
            everything = itertools.chain(sample, self.images.shuffled)
            return (path for path in everything if path not in advice.repeats)

        add(at_random(), RANDOM, round(RANDOM_SHARE * BATCH_SIZE))
        add(advice.queue, SUGGESTED, BATCH_SIZE)
        add(at_random(), RANDOM, BATCH_WITHOUT_ADVICE)
        if not picks:  # only near-duplicates are left
            add(self.images.shuffled, SUGGESTED, BATCH_SIZE)
        return picks

    def _doubtful(self) -> list[tuple[str, str]]:
        """Paths and the model's own classes, for the labels that have not been changed since."""
        marks, known = self.book.marks, self._spellings()
        return [
            (path, self._as_spelt(guess, known))
            for path, label, guess in self.advice.doubtful
            if self.spelling.key(marks.get(path, UNTOUCHED).label) == self.spelling.key(label)
        ]

    def review(self) -> Json:
        return {
            "doubtful": [self._card(path, guess=guess) for path, guess in self._doubtful()],
            "unfamiliar": [self._card(path) for path in self.advice.unfamiliar],
        }

    def change(self, changes: Sequence[Change]) -> Json:
        """It answers with the changes that would undo these, and the ids that were left alone."""
        with self.book.held():
            marks, wanted, conflicts = self.book.marks, {}, []
            known, key = self._spellings(), self.spelling.key
            for image_id, label, skipped, was in changes:
                if image_id not in self.images.path_of:
                    raise UserError("That image is not among those listed. Reload the page.")
                path = self.images.path_of[image_id]
                mark = marks.get(path, UNTOUCHED)
                if key(mark.label) not in (key(was), key(label)):
                    conflicts.append(image_id)
                    continue
                names = list(map(self.spelling.checked, self.spelling.names(label)))
                if not mark.label:
                    names = [known.get(classes.key(name), name) for name in names]
                label = label and self.spelling.label(names)
                # An image that is new to the table was found by the model's review.
                is_new = mark == UNTOUCHED and path not in self._emptied
                picked = SUGGESTED if is_new and label else mark.picked
                if mark.label and not label:
                    self._emptied.add(path)
                wanted[path] = Mark(label, picked, skipped and not label)
            return self._apply(wanted) | {"conflicts": conflicts}

    def rename(self, old: str, new: str) -> Json:
        """A name that another class has joins the two."""
        new, keys = self.spelling.checked(new), {classes.key(old), classes.key(new)}

        def renamed(label: str) -> str:
            names = self.spelling.names(label)
            return self.spelling.label(new if classes.key(name) in keys else name for name in names)

        with self.book.held():
            marks = self.book.marks
            labels = {label: renamed(label) for label in {m.label for m in marks.values()} if label}
            return self._apply(
                {path: m._replace(label=labels[m.label]) for path, m in marks.items() if m.label}
            )

    def adopt(self, found: Marks) -> Json:
        """Take over labels from elsewhere, for the images that the page has had no answer for."""
        with self.book.held():
            marks = self.book.marks
            unlabeled = (path for path in found if not marks.get(path, UNTOUCHED).is_answered)
            return self._apply({path: found[path] for path in unlabeled if found[path].label})

    def _apply(self, wanted: Marks) -> Json:
        before = {path: self.book.marks.get(path, UNTOUCHED) for path in wanted}
        changed = {path: mark for path, mark in wanted.items() if mark != before[path]}
        if changed:
            self.book.put(changed)
        undo = (
            Change(self.images.id_of(path), before[path].label, before[path].skipped, mark.label)
            for path, mark in changed.items()
        )
        return {"undo": [change._asdict() for change in undo]}


def _opens(path: str) -> bool:
    try:
        pictures.upright_size(path)
    except pictures.Unreadable:
        return False
    return True
