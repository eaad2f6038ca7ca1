"""The routes behind the page: its own files, the list of what was logged, and one record."""

from functools import partial
from pathlib import Path
from typing import Any

from tensorboard import errors, plugin_util
from tensorboard.backend.http_util import Respond
from tensorboard.data.provider import RunTagFilter
from tensorboard.plugins.base_plugin import FrontendMetadata, TBContext, TBPlugin
from werkzeug import Request, Response

from monai_ext.viewer.server import STATIC, TYPES

# Copied from visualize/record/format.py, because importing that package loads torch.
PLUGIN_NAME = "monai_volumes"
MOST_BYTES = 64_000_000

_ALL_STEPS = 2**31 - 1  # TensorBoard's loader has already thinned them, as --samples_per_plugin says.
_UNREADABLE_NAME = (
    "TensorBoard's fast loader cannot read a run or tag with a double quote, backslash or line break in its name. "
    "Start TensorBoard with --load_fast=false."
)


class VolumesPlugin(TBPlugin):
    plugin_name = PLUGIN_NAME

    def __init__(self, context: TBContext) -> None:
        self._provider = context.data_provider

    def is_active(self) -> bool:
        """TensorBoard activates the tab by itself once a run holds a volume."""
        return False

    def frontend_metadata(self) -> FrontendMetadata:
        return FrontendMetadata(es_module_path="/static/main.js", tab_name="Volumes", disable_reload=True)

    def get_plugin_apps(self) -> dict[str, Any]:
        # Each file has a route of its own, so no request ever names a path.
        files = {f"/static/{path.name}": partial(_file, path) for path in STATIC.iterdir() if path.suffix in TYPES}
        routes: dict[str, Any] = {"/index": self._index, "/record": self._record, **files}
        return {route: Request.application(serve) for route, serve in routes.items()}

    def _index(self, request: Request) -> Response:
        series = [
            {"run": run, "tag": tag, "steps": [{"step": point.step, "time": point.wall_time} for point in points]}
            for run, tags in self._read(request, RunTagFilter()).items()
            for tag, points in tags.items()
            if points
        ]
        return Respond(request, series, "application/json")

    def _record(self, request: Request) -> Response:
        run, tag, step = (request.args.get(name, "") for name in ("run", "tag", "step"))
        points = self._read(request, RunTagFilter([run], [tag])).get(run, {}).get(tag, [])
        blobs = next((point.values for point in points if str(point.step) == step), None)
        if not blobs:
            raise errors.NotFoundError(f"no volume at step {step!r} of the tag {tag!r} in the run {run!r}")
        try:
            record = self._provider.read_blob(plugin_util.context(request.environ), blob_key=blobs[0].blob_key)
        except errors.InvalidArgumentError:  # The fast loader cannot parse its own key if JSON has to escape a name.
            return Respond(request, _UNREADABLE_NAME, "text/plain", 422)
        if not isinstance(record, bytes):
            return Respond(request, "This record is damaged: it holds numbers, not a volume.", "text/plain", 422)
        if len(record) > MOST_BYTES:
            message = f"This record is too large: it has {len(record):,} bytes, and the limit is {MOST_BYTES:,}."
            return Respond(request, message, "text/plain", 413)
        return Respond(request, record, "application/octet-stream")

    def _read(self, request: Request, which: RunTagFilter) -> dict[str, dict[str, list[Any]]]:
        return self._provider.read_blob_sequences(
            plugin_util.context(request.environ),
            experiment_id=plugin_util.experiment_id(request.environ),
            plugin_name=PLUGIN_NAME,
            downsample=_ALL_STEPS,
            run_tag_filter=which,
        )


def _file(path: Path, request: Request) -> Response:
    return Respond(request, path.read_bytes(), TYPES[path.suffix])
