"""One configuration of a ``plans.json``, as the sections of a model's config."""

from collections.abc import Collection, Mapping
from typing import Any

from monai_ext.errors import InputError

_READERS = {"SimpleITKIO": False, "NibabelIO": False, "SimpleITKIOWithReorient": True, "NibabelIOWithReorient": True}
_SCHEMES = {
    "ZScoreNormalization": "zscore",
    "CTNormalization": "ct",
    "NoNormalization": "none",
    "RescaleTo01Normalization": "range",
    "RGBTo01Normalization": "rgb",
}
_RESAMPLING = {
    "order": "order",
    "order_z": "order_z",
    "force_separate_z": "separate_z",
    "separate_z_anisotropy_threshold": "anisotropy",
}
_BY_TORCH = "resample_torch_fornnunet"
_SLOPES = {"LeakyReLU": 0.01, "ReLU": 0.0}
_WITHOUT_EFFECT = ("n_stages", "conv_op", "dropout_op", "dropout_op_kwargs", "deep_supervision")


def configuration_in(plans: Mapping[str, Any], name: str) -> dict[str, Any]:
    """With all that it inherits."""
    every, found, seen, wanted = plans["configurations"], dict[str, Any](), [], name
    while wanted is not None:
        if wanted not in every:
            raise InputError(f"it has no configuration {wanted}, only {', '.join(every)}")
        if wanted in seen:
            raise InputError(f"the configuration {wanted} inherits from itself")
        seen.append(wanted)
        found, wanted = every[wanted] | found, every[wanted].get("inherits_from")
    if earlier := found.get("previous_stage"):
        raise InputError(f"{name} is a cascade, which pack cannot reproduce; pack {earlier} or 3d_fullres instead")
    _check("label_manager", plans.get("label_manager", "LabelManager"), ["LabelManager"])
    return found


def preprocessing_of(plans: Mapping[str, Any], configuration: Mapping[str, Any]) -> list[dict[str, Any]]:
    _check("preprocessor_name", configuration["preprocessor_name"], ["DefaultPreprocessor"])
    reorients = _READERS[_check("image_reader_writer", plans["image_reader_writer"], _READERS)]
    step = {
        "_target_": "NnUNetPreprocessd",
        "keys": "image",
        "spacing": configuration["spacing"],
        "axes": [2 - axis for axis in plans["transpose_forward"]],  # Its readers reverse the file's axes.
        "normalisation": [_scheme(plans, configuration, n) for n in range(len(configuration["normalization_schemes"]))],
        "resampling": _resampling(configuration, "resampling_fn_data"),
        "inverse_resampling": _resampling(configuration, "resampling_fn_probabilities"),
    }
    return [*[{"_target_": "Orientationd", "keys": "image", "axcodes": "RAS"}] * reorients, step]


def network_of(configuration: Mapping[str, Any], inputs: int, outputs: int) -> dict[str, Any]:
    layers = _layers(configuration["architecture"]) if "architecture" in configuration else _old_layers(configuration)
    sizes = {"spatial_dims": len(configuration["patch_size"]), "in_channels": inputs, "out_channels": outputs}
    return {"_target_": "NnUNet", **sizes, **layers}


def _layers(architecture: Mapping[str, Any]) -> dict[str, Any]:
    residual, given = _is_residual(architecture["network_class_name"]), dict(architecture["arch_kwargs"])
    norms = [f"{kind}Norm{rank}d" for kind in ("Instance", "Batch") for rank in (2, 3)]
    norm = _check("norm_op", _class_name(given.pop("norm_op")), norms).partition("Norm")[0].lower()
    slope = _SLOPES[_check("nonlin", _class_name(given.pop("nonlin")), _SLOPES)]
    normalising, activating = (given.pop(key, None) or {} for key in ("norm_op_kwargs", "nonlin_kwargs"))
    _check("norm_op_kwargs.affine", normalising.get("affine", norm == "batch"), [True])
    _check("norm_op_kwargs.track_running_stats", normalising.get("track_running_stats"), [None, norm == "batch"])
    layers = {
        "channels": given.pop("features_per_stage"),
        "strides": given.pop("strides"),
        "kernel_sizes": given.pop("kernel_sizes"),
        "encoder_blocks": given.pop("n_blocks_per_stage" if residual else "n_conv_per_stage"),
        "decoder_blocks": given.pop("n_conv_per_stage_decoder"),
        "residual": residual,
        "bias": given.pop("conv_bias", False),
        "norm": norm,
        "eps": normalising.get("eps", 1e-5),
        "negative_slope": activating.get("negative_slope", slope),
    }
    for key, value in given.items():
        if value and key not in _WITHOUT_EFFECT:
            raise InputError(f"its network has {key}: {value}, which pack cannot reproduce")
    return layers


def _old_layers(configuration: Mapping[str, Any]) -> dict[str, Any]:
    """Up to nnU-Net 2.2, plans had no ``architecture``."""
    blocks, first = configuration["n_conv_per_stage_encoder"], configuration["UNet_base_num_features"]
    return {
        "channels": [min(first << stage, configuration["unet_max_num_features"]) for stage in range(len(blocks))],
        "strides": configuration["pool_op_kernel_sizes"],
        "kernel_sizes": configuration["conv_kernel_sizes"],
        "encoder_blocks": blocks,
        "decoder_blocks": configuration["n_conv_per_stage_decoder"],
        "residual": _is_residual(configuration["UNet_class_name"]),
    }


def _is_residual(path: str) -> bool:
    """A class of another package may have the same name and other layers."""
    name = _class_name(path) if path.startswith("dynamic_network_architectures.") else path
    return _check("network", name, ["PlainConvUNet", "ResidualEncoderUNet"]) != "PlainConvUNet"


def _class_name(path: str | None) -> str:
    return str(path).rpartition(".")[2]


def _scheme(plans: Mapping[str, Any], configuration: Mapping[str, Any], channel: int) -> dict[str, Any]:
    scheme = _SCHEMES[_check("normalization scheme", configuration["normalization_schemes"][channel], _SCHEMES)]
    if scheme != "ct":
        is_masked = scheme == "zscore" and configuration["use_mask_for_norm"][channel]
        return {"scheme": "masked_zscore" if is_masked else scheme}
    earliest = plans.get("foreground_intensity_properties_by_modality")
    own = (earliest or plans["foreground_intensity_properties_per_channel"])[str(channel)]
    window = [own["percentile_00_5"], own["percentile_99_5"]]
    return {"scheme": scheme, "window": window, "mean": own["mean"], "std": own["std"]}


def _resampling(configuration: Mapping[str, Any], key: str) -> dict[str, Any]:
    if _check(key, configuration[key], ["resample_data_or_seg_to_shape", _BY_TORCH]) == _BY_TORCH:
        given = configuration[f"{key}_kwargs"]  # Along a separate axis, torch would round its ties in another way.
        _check(f"{key}_kwargs.force_separate_z", given.get("force_separate_z"), [False])
        _check(f"{key}_kwargs.is_seg", given.get("is_seg", False), [False])
        return {"order": 1, "separate_z": False}
    given = {"order": 3, "force_separate_z": False} | configuration[f"{key}_kwargs"]  # That function's defaults.
    _check(f"{key}_kwargs.is_seg", given.pop("is_seg", False), [False])
    return {_RESAMPLING[_check(f"argument of {key}", name, _RESAMPLING)]: value for name, value in given.items()}


def _check(what: str, value: Any, known: Collection[Any]) -> Any:
    if value not in known:
        raise InputError(f"its {what} is {value}, and pack can reproduce only {', '.join(map(str, known))}")
    return value
