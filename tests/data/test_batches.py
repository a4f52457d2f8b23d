"""The label split, and the batches drawn from it."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from mean_teacher_tf import resolve
from mean_teacher_tf.base.lazy_array import LazyArray
from mean_teacher_tf.data.batches import Batches, Steps
from mean_teacher_tf.data.load import load_data
from mean_teacher_tf.engine.sharding import shard
from tests.helpers import class_folders, mirrored, photo


def batches(labels, size, labeled, seed=0):
    return Batches(LazyArray.of(np.arange(len(labels))), np.array(labels), size, labeled, seed)


def load(**flags):
    return load_data(resolve(image_size=8, **flags))


def test_the_split_is_balanced_seeded_and_the_same_for_every_method():
    labels = load(seed=1).train.labels
    assert_array_equal(np.bincount(labels[labels >= 0]), [5] * 10)
    assert_array_equal(load(seed=1, method="supervised").train.labels, labels)
    assert (load(seed=2).train.labels != labels).any()
    assert_array_equal(load(seed=1, labels=100).train.labels[labels >= 0], labels[labels >= 0])


def labeled_names(**flags):
    train = load(**flags).train
    return {Path(str(name)).name for name in train.names[train.labeled]}


def test_other_files_do_not_change_which_digits_keep_their_label():
    photo(Path("more/3/a.png"), "red", 0)
    alone = labeled_names(validation=100)
    assert labeled_names(validation=100, unlabeled="more") == alone
    assert labeled_names(validation=100, test="more") == alone


def test_nothing_but_the_labelled_files_and_the_seed_chooses_among_them():
    class_folders("set", 8)
    flags = {"dataset": "set", "labels": 6, "validation": 3, "preset": "small"}
    alone = labeled_names(**flags)
    photo(Path("set/unlabeled/new.png"), "red", 99)
    larger = load_data(resolve(**flags, image_size=12)).train
    assert {Path(name).name for name in larger.names[larger.labeled]} == alone

    leaked = min(name for name in alone if name.startswith("red"))
    Path("test.csv").write_text(f"path,label\nset/red/{leaked},red\n")
    with_test = labeled_names(**flags, test="test.csv")
    assert alone - with_test == {leaked} and len(with_test) == 6


def test_validation_images_leave_the_training_set():
    data = load(validation=300)
    assert data.counts() == {
        "classes": 10,
        "labeled": 50,
        "unlabeled": 947,
        "validation": 300,
        "test": 500,
    }
    assert len({*data.train.names, *data.validation.names, *data.test.names}) == 1797


@given(st.integers(1, 6000), st.integers(2, 300), st.integers(0, 2**31 - 1))
def test_a_mixed_stream_is_a_chain_of_permutations(count, size, seed):
    source = batches([0] * count, size, 0, seed)
    steps = -(-2 * count // size)
    seen = np.bincount(np.concatenate([source.at(t)[2] for t in range(steps)]), minlength=count)
    assert seen.sum() == steps * size and seen.max() - seen.min() <= 1


@given(st.integers(1, 12), st.integers(0, 10**6))
def test_two_streams_depend_on_the_step_alone_and_hide_the_other_labels(labeled, step):
    known = np.array([0, 1, 2, 0, 1, 2, *[-1] * 10])
    used = batches(known, 12, labeled)
    used.at(5)
    inputs, labels, ids, _ = used.at(step)
    assert_array_equal(ids, batches(known, 12, labeled).at(step)[2])
    assert_array_equal(inputs, ids)
    assert (labels >= 0).sum() == labeled
    assert_array_equal(labels[labels >= 0], known[ids][labels >= 0])


def test_a_small_class_is_drawn_as_often_as_a_large_one():
    source = batches([0] * 40 + [1] * 2 + [-1] * 50, 16, 8)
    labels = np.concatenate([source.at(t)[1] for t in range(50)])
    assert (labels == 0).sum() == (labels == 1).sum() == 200


@pytest.mark.parametrize("replicas", [2, 4])
@pytest.mark.parametrize("labeled", [0, 1, 10])
def test_labelled_rows_are_dealt_out_evenly(replicas, labeled):
    source, strategy = batches([0] * 30 + [-1] * 470, 100, labeled), mirrored(replicas)
    counts = []
    for step, (_, labels, ids, _) in enumerate(shard(Steps(source, 0, 200), strategy)):
        counts.append([np.sum(each >= 0) for each in strategy.experimental_local_results(labels)])
        assert sorted(np.concatenate(strategy.experimental_local_results(ids))) == sorted(
            source.at(step)[2]
        )
    assert len(counts) == 200 and np.ptp(counts, axis=1).max() <= 1
    if labeled:
        assert np.ptp(np.sum(counts, axis=0)) == 0
