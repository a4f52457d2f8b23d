"""A notebook or a page can show a job's messages and progress in its own way."""

import io

from mean_teacher_tf import listening, train
from mean_teacher_tf.base.messages import console
from mean_teacher_tf.base.messages.events import Event
from mean_teacher_tf.commands.train import read_config
from tests.helpers import TINY


def test_a_listener_gets_everything_and_nothing_is_printed(capsys):
    events = []
    with listening(events.append):
        train(read_config([*TINY, "--steps=5", "--method=temporal_ensembling"]), save=False)
    assert tuple(capsys.readouterr()) == ("", "")
    (warning,) = [event for event in events if event.kind == "warning"]
    assert "no targets" in warning.text and events[0].topic == "Recipe"
    assert [event.done for event in events if event.kind == "progress"] == [1, 2, 3, 4, 5]
    assert Event("finished", "Training", "", 5, 5, "steps") in events
    assert [Event.from_json(event.to_json()) for event in events] == events


def test_a_log_gets_plain_lines_of_progress(monkeypatch):
    monkeypatch.setattr(console, "FIRST_PAUSE", 0)
    show = console.Console(log := io.StringIO())
    for done in (0, 1500):
        show(Event("progress", "Training", "loss 1", done, 3000, "steps"))
    assert log.getvalue() == "Training    1,500/3,000 steps, 1 s left, loss 1\n"
