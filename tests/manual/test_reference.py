"""What the reference states by hand agrees with the product. The build checks the generated pages."""

import pkgutil
import re

import pytest

from monai_ext import registry
from monai_ext.models.config import ModelConfig, TrainingSettings
from monai_ext.transforms import RandWarpd
from tests.manual.pages import PAGES, ROOT, read_page
from tests.public import public_objects

# By the start of a row on the page of limits.
CONSTANTS = {
    "Voxels of a scan": "checks:_MOST_VOXELS",
    "A NIfTI header": "io.images.nifti:_LONGEST_EXTENSIONS",
    "Compressed data after": "io.images.compression:MOST_SURPLUS",
    "A deflated DICOM": "io.images.compression:MOST_SURPLUS",
    "Millimetres of a scan": "io.images.units:_LONGEST_SCAN",
    "Levels of nesting": "io.documents:_MOST_LEVELS",
    "Characters of a YAML file": "io.documents:_MOST_CHARACTERS",
    "A workbook, unpacked": "io.tables.workbooks:_MOST_BYTES",
    "Rows of a sheet": "io.tables.workbooks:_MOST_ROWS",
    "Columns of a sheet": "io.tables.workbooks:_MOST_COLUMNS",
    "Cells of a workbook": "io.tables.workbooks:_MOST_CELLS",
    "`training.batch_size`": "models.config:_LARGEST_BATCH",
    "Folds": "models.config:_MOST_FOLDS",
    "Categories of a clinical": "models.variables:_MOST_CATEGORIES",
    "Groups of one": "jobs.subgroups:_MOST_SUBGROUPS",
    "Millimetres of a side": "models.config:_LONGEST_MM",
    "`deform_range`": "transforms._steps.spline_field:FOLD_LIMIT",
    "Samples in a preview": "preview:_MOST_SAMPLES",
    "Sets of overlapping": "visualize.inputs.overlaps:MOST_OVERLAPS",
    "Voxels of all channels": "viewing.case:_MOST_VOXELS",
    "Channels in `view`": "viewing.case:_MOST_CHANNELS",
    "Bytes of a case in `view`": "viewing.case:_MOST_BYTES",
    "Missed or spurious": "segmentation.evaluation.findings:_GAPS_DRAWN",
    "Idle memory": "kernels.buffers:MOST_IDLE_BYTES",
    "Elements of a metric": "handlers._state.scalars:MOST_ELEMENTS",
    "Pixels of the image handler": "handlers._cases.views:MOST_PIXELS",
    "Jobs queued": "handlers._board.drawing_thread:MOST_JOBS",
    "NaN alarms": "handlers.nan_guard:_MOST_DIAGNOSES",
    "Values in a tensor's histogram": "handlers.gradient_stats:_MOST_VALUES",
    "Classes in a picture's legend": "visualize.render.layout:_MOST_KEYS",
    "Classes named in a chart": "visualize.render.charts:_MOST_NAMED",
    "Bytes of a record": "visualize.record.format:MOST_BYTES",
    "The least `max_bytes`": "visualize.record.case:_LEAST_BYTES",
    "Voxels of an image or heat map": "visualize.record.case:_MOST_VOXELS",
    "Classes of a record": "visualize.record.classes:_MOST_CLASSES",
    "Preprocessed scans": "training.prepared:_CACHE_BYTES",
    "Worst masks": "segmentation.evaluation.findings:_WORST_DRAWN",
    "Mistakes that a report draws": "classification.explain.maps:CASES_DRAWN",
}
SHEAR, UNPACKED = "`shear_range`", "A record, unpacked"


def rows_of(page):
    """Map the first cell of each row of the page's tables to its second."""
    return dict(re.findall(r"(?m)^\| (.+?) \| (.+?) \|.*\n(?!\|-)", read_page(f"docs/reference/{page}.md")))


def stated(start, page="limits"):
    (cell,) = (cell for what, cell in rows_of(page).items() if what.startswith(start))
    return float(re.search(r"[\d,.]+", cell)[0].replace(",", "")) * {"GiB": 2**30, "MiB": 2**20}.get(cell[-3:], 1)


@pytest.mark.parametrize("row", CONSTANTS)
def test_a_stated_limit_is_the_constant(row):
    assert stated(row) == pkgutil.resolve_name(f"monai_ext.{CONSTANTS[row]}")


def test_the_stated_limit_of_shear_is_where_it_is_refused():
    RandWarpd("image", shear_range=stated(SHEAR) - 1e-6)
    with pytest.raises(ValueError, match="shear_range"):
        RandWarpd("image", shear_range=stated(SHEAR))


def test_the_stated_limit_of_an_unpacked_record_is_the_viewers():
    script = (ROOT / "monai_ext/viewer/static/header.js").read_text(encoding="utf-8")
    assert stated(UNPACKED) == 2 ** int(re.search(r"MOST_UNPACKED_BYTES = 2 \*\* (\d+);", script)[1])


def test_every_stated_limit_is_checked():
    assert not [what for what in rows_of("limits") if not what.startswith((*CONSTANTS, SHEAR, UNPACKED))]


@pytest.mark.parametrize(
    ("row", "constant"),
    [
        ("[Config]", "models.config:FORMAT"),
        ("[`metrics.json`]", "jobs.evaluation:_FORMAT"),
        ("A job's record", "jobs.journal:FORMAT"),
        ("[Volume record]", "visualize.record.format:_VERSION"),
    ],
)
def test_a_stated_version_is_the_one_written(row, constant):
    assert stated(row, "compatibility") == pkgutil.resolve_name(f"monai_ext.{constant}")


def test_every_config_key_is_explained():
    assert {f"`{key}`" for key in ModelConfig.model_fields if key != "format"} == set(rows_of("config"))
    explained = {*rows_of("training"), *rows_of("training-masks")}
    assert {f"`training.{key}`" for key in TrainingSettings.model_fields} <= explained


def test_every_public_name_has_a_page():
    pages = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "docs/reference/api").glob("*.md"))
    assert {name.rpartition(".")[0] for name in public_objects()} == set(re.findall(r"public-api:: (\S+)", pages))


def test_every_transform_has_a_picture():
    gallery = pkgutil.resolve_name("docs._ext.gallery_calls")
    pictured = {gallery.name_in(call) for calls in gallery.CALLS.values() for call in calls}
    ours = {name for name in registry.names("transform") if registry.get(name).__module__.startswith("monai_ext.")}
    assert pictured <= ours
    assert not gallery.without_a_picture(ours)


def test_the_links_of_the_readme_lead_somewhere():
    targets = re.findall(r'(?:\]\(|src=")(?!http)([^)#"]+)', read_page("README.md"))
    assert targets
    assert not [target for target in targets if not (ROOT / target).exists()]


@pytest.mark.parametrize(
    ("query", "page"), [("migrat", "docs/start/migrate.md"), ("confusion matrix", "docs/reference/evaluation.md")]
)
def test_a_common_search_is_in_the_headings_of_one_page(query, page):
    """The manual's search puts a match in a heading before any in the text."""
    assert [one for one in PAGES if re.search(rf"(?im)^#+ .*{query}", read_page(one))] == [page]
