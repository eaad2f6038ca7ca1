"""Steps that change the boxes alone. In a Compose, ours leave the image's own work waiting for a later crop."""

from monai.apps.detection.transforms import dictionary as monai

from monai_ext.apps._boxes.outlines import OnOutlines


class StandardizeEmptyBoxd(OnOutlines, monai.StandardizeEmptyBoxd):
    """Give an empty list of boxes the number of columns that the image calls for.

    >>> StandardizeEmptyBoxd("box", "image")({**sample, "box": boxes["box"][:0, 0]})["box"].shape
    torch.Size([0, 6])
    """


class ConvertBoxToStandardModed(OnOutlines, monai.ConvertBoxToStandardModed):
    """Describe each box by its two corners.

    >>> ConvertBoxToStandardModed("box", mode="xyzwhd")(boxes)["box"].tolist()
    [[15.0, 18.0, 15.0, 40.0, 48.0, 40.0]]
    """


class AffineBoxToImageCoordinated(OnOutlines, monai.AffineBoxToImageCoordinated):
    """Take boxes from millimetres in the world to the image's voxels.

    >>> AffineBoxToImageCoordinated("box", "image")(boxes)["box"].tolist()
    [[7.5, 9.0, 7.5, 12.5, 15.0, 12.5]]
    """


class ClipBoxToImaged(OnOutlines, monai.ClipBoxToImaged):
    """Cut the boxes off at the image's edges, and drop those outside it with their labels.

    >>> ClipBoxToImaged("box", "class", "image")({**boxes, "box": boxes["box"] * 2})["box"].tolist()
    [[30.0, 36.0, 30.0, 40.0, 48.0, 40.0]]
    """
