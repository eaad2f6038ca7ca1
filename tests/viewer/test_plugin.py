"""The routes over TensorBoard's Python loader, with no server or browser."""

import numpy as np
import pytest
from tensorboard import errors
from tensorboard.backend.event_processing.data_provider import MultiplexerDataProvider
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer
from tensorboard.plugins.base_plugin import TBContext
from werkzeug.test import Client

from monai_ext.handlers._board.event_file import DirectWriter
from monai_ext.viewer.plugin import MOST_BYTES, PLUGIN_NAME, VolumesPlugin
from monai_ext.visualize import add_volume
from monai_ext.visualize.record import format as record_format
from tests.viewer.records import logged


@pytest.fixture
def plugin(tmp_path):
    writer = DirectWriter(str(tmp_path / "run"))
    for step in (3, 5):
        add_volume(writer, "case", np.full((5, 5, 5), step), step)
    events = EventMultiplexer().AddRunsFromDirectory(str(tmp_path)).Reload()
    return VolumesPlugin(TBContext(data_provider=MultiplexerDataProvider(events, str(tmp_path))))


def get(plugin, route, **query):
    return Client(plugin.get_plugin_apps()[route]).get(query_string=query)


def test_the_index_lists_each_step_and_leads_to_its_record(plugin, tmp_path):
    (series,) = get(plugin, "/index").json
    assert (series["run"], series["tag"], [point["step"] for point in series["steps"]]) == ("run", "case", [3, 5])
    for (tag, step), record in logged(tmp_path / "run").items():
        assert get(plugin, "/record", run="run", tag=tag, step=step).data == record
    with pytest.raises(errors.NotFoundError, match="no volume at step '4' of the tag 'case' in the run 'run'"):
        get(plugin, "/record", run="run", tag="case", step=4)


def test_a_record_over_the_limit_is_not_sent(plugin, monkeypatch):
    monkeypatch.setattr("monai_ext.viewer.plugin.MOST_BYTES", 100)
    response = get(plugin, "/record", run="run", tag="case", step=3)
    assert (response.status_code, response.text.endswith("the limit is 100.")) == (413, True)


def test_the_page_starts_from_a_module_that_is_served(plugin):
    response = get(plugin, plugin.frontend_metadata().es_module_path)
    assert (response.mimetype, "export function render" in response.text) == ("text/javascript", True)


def test_it_reads_what_is_written():
    assert (PLUGIN_NAME, MOST_BYTES) == (record_format.PLUGIN_NAME, record_format.MOST_BYTES)
