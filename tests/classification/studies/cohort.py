"""A made-up study: a ball in each scan, with a mask, several kinds of label and some clinical variables."""

import csv
import re
from pathlib import Path

import numpy as np

from tests.classification.scans_for_tests import read_rows, write_scan

NETWORK = {"_target_": "SmallConvNet", "channels": [8, 8], "strides": [2, 2]}
COUNT, TRAINING = 64, 44


def quick(outputs, epochs=1, **sections):
    training = {"epochs": epochs, "learning_rate": 0.02} | sections.pop("training", {})
    return {"network": NETWORK | {"out_channels": outputs}, "augmentation": [], "training": training} | sections


def without_norms(outputs):
    """Then sharing a batch among processes changes nothing but rounding."""
    network = {"_target_": "Regressor", "in_shape": [1, 8, 8, 8], "out_shape": [outputs], "norm": "instance"}
    return quick(
        outputs, network=network | {"channels": [4], "strides": [2], "bias": False, "num_res_units": 0}, field_of_view=8
    )


INPUTS = {"roi_column": "roi", "feature_column": ["age", "sex"]}
STUDIES = {
    "number": {"label_column": "radius", "config": without_norms(1), **INPUTS},
    "labels": {"label_column": ["large", "marked"], "config": without_norms(2), **INPUTS},
}


def write_study(folder):
    """``risk`` depends on the age alone, and ``either`` on whether exactly one of ``large`` and being male holds."""
    random, rows = np.random.default_rng(0), []
    for number in range(COUNT):
        is_large, is_marked, is_male = number % 2, number // 2 % 2, number // 4 % 2
        radius, age = 1.6 + 1.6 * is_large + random.random(), round(random.normal(60, 10), 1)
        ball = np.linalg.norm(np.indices((12, 12, 12)).T - random.uniform(5, 6, 3), axis=-1) < radius
        voxels = random.normal(500, 10, ball.shape) + 300 * ball
        voxels[:2, :2] -= 400 * is_marked
        write_scan(folder / "scans" / f"{number}.nii", voxels)
        write_scan(folder / "masks" / f"{number}.nii", ball)
        rows.append(
            {
                "image": f"scans/{number}.nii",
                "roi": f"masks/{number}.nii",
                "split": "train" if number < TRAINING - 8 else "val" if number < TRAINING else "test",
                "radius": f"{radius:.2f}",
                "large": ("no", "yes")[is_large],
                "marked": "" if number % 7 == 3 else is_marked,
                "risk": "high" if age + random.normal(0, 5) > 57 else "low",
                "either": is_large ^ is_male,
                "age": "" if number % 11 == 5 else age,
                "sex": "FM"[is_male],
                "site": "AB"[number // 8 % 2],
            }
        )
    return write_table(folder / "t.csv", rows)


def write_table(path, rows, **dialect):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return Path(path)


def changed(column, cells, name="u.csv"):
    """A copy of the table, with some of a column's cells by their rows' numbers, or with one value in all."""
    rows = read_rows(Path("t.csv"))
    for number, row in enumerate(rows):
        row[column] = cells.get(number, row.get(column, "")) if isinstance(cells, dict) else cells
    return write_table(name, rows)


def column_of(table, name, split=None):
    cells = [row[name] for row in read_rows(Path(table)) if split in (None, row.get("split"))]
    try:
        return np.array([float(cell or "nan") for cell in cells])
    except ValueError:
        return np.array(cells)


def text_of(page):
    markup = Path(page).read_text("utf-8").replace("<wbr>", "")
    return " ".join(re.sub(r"<(style|script).*?</\1>|<[^>]*>", " ", markup, flags=re.S).split())
