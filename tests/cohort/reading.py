"""The readers of lists, with a table's layout given as keywords."""

from monai_ext.cohort import lists, masked, sources
from monai_ext.cohort.layout import Layout


def labelled_samples(data, splits, **layout):
    return sources.labelled_samples(data, splits, Layout(**layout))


def unlabelled_samples(inputs, **layout):
    return sources.unlabelled_samples(inputs, Layout(**layout))


def masked_samples(data):
    return masked.masked_samples(data, None, Layout())


def listed_scans(table, image_column):
    return lists.listed_scans(table, Layout(image_column))


def labelled_scans(table, image_column, label_column):
    return lists.labelled_scans(table, Layout(image_column, label_column))
