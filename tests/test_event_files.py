"""Resumed logs, as TensorBoard's own loaders read them, and the heat maps."""

import numpy as np
import pytest
from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator
from tensorboard.plugins.hparams import metadata

from asyncrl import QLearning, read_log
from asyncrl.logging import heatmap
from asyncrl.logging.point import Point
from asyncrl.logging.run import RunLog


def log(folder, settings, *points):
    run = RunLog(folder, settings)
    for step, scalars in points:
        run.add(step, lambda scalars=scalars: Point(scalars, {}))


def test_a_resume_keeps_its_own_step_and_replaces_what_came_later(tmp_path):
    first = [(0, {"a": 0}), (10, {"a": 1}), (10, {"eval": 5}), (20, {"a": 2, "eval": 6})]
    log(tmp_path, {}, *first)
    for _ in range(2):
        log(tmp_path, {}, (10, {"a": 3}), (15, {"a": 4}))
        ours, theirs = read_log(tmp_path), event_accumulator.EventAccumulator(str(tmp_path))
        for tag, points in {"a": [(0, 0), (10, 3), (15, 4)], "eval": [(10, 5)]}.items():
            assert list(zip(*ours[tag], strict=True)) == points
            assert [(each.step, each.value) for each in theirs.Reload().Scalars(tag)] == points


@pytest.mark.parametrize("loader", [event_accumulator, plugin_event_accumulator])
def test_hparams_are_those_of_the_latest_resume(tmp_path, loader):
    agent = QLearning("FrozenLake-v1", epsilon=0.5, tensorboard_log=tmp_path).learn(100)
    folder = agent.log_dir
    for epsilon in (0.25, 0.75):
        path = agent.save(tmp_path / "agent")
        agent = QLearning.load(path, "FrozenLake-v1", epsilon=epsilon).learn(100)
        stored = loader.EventAccumulator(folder).Reload().PluginTagToContent("hparams")
        start = metadata.parse_session_start_info_plugin_data(*stored.values())
        assert start.hparams["epsilon"].number_value == epsilon
    assert read_log(folder)["Q/tensor"].steps[[0, -1]].tolist() == [0, 300]


def test_a_torn_record_ends_its_file(tmp_path):
    log(tmp_path, {}, (0, {"a": 0}), (1, {"a": 1}))
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-3])
    assert read_log(tmp_path)["a"].steps.tolist() == [0]


def picture(table, states=None, actions=None):
    drawn = heatmap.draw(table, np.ones(table.shape, bool), 0, 1, states, actions)
    return np.asarray(drawn.convert("L"), int)


def test_a_heat_map_has_states_across_and_actions_down_beside_their_labels():
    def middle(changed):
        return np.argwhere(changed).mean(axis=0)

    table, names = np.zeros((5, 3)), list("aaaaa")
    plain = picture(table, names, names[:3])
    state = middle(picture(table, list("aaaea"), names[:3]) != plain)
    action = middle(picture(table, names, list("aae")) != plain)
    table[3, 2] = 1
    cell = middle(picture(table, names, names[:3]) > plain)
    assert cell == pytest.approx([action[0], state[1]], abs=3)
    assert (state[0] > cell[0], action[1] < cell[1]) == (True, True)


@pytest.mark.parametrize("shape", [(1, 1), (4096, 1), (16, 1000)])
def test_a_heat_map_of_any_shape_shows_every_entry(shape):
    changed = picture(np.ones(shape), [""] * shape[0]) != picture(np.zeros(shape), [""] * shape[0])
    assert changed.sum() % np.prod(shape) == 0 < changed.sum()
