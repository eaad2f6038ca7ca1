"""Makes results folders and masks with nnU-Net. This script runs in nnU-Net's environment, without monai_ext.

python peer.py seed FOLDER CONFIGURATION FOLDS [AXIS ...]    FOLDER has plans.json and dataset.json
python peer.py plan HOME [PLANNER]                           HOME has raw/Dataset001_Task
python peer.py train HOME CONFIGURATION FOLD STEPS
python peer.py masks FOLDER SCANS OUT
python peer.py command ARGUMENT ...                          nnUNetv2_predict_from_modelfolder
"""

import json
import os
import sys
from pathlib import Path
from types import ModuleType

import torch

CPU = torch.device("cpu")
# Looking for a trainer imports them all, and these alone need timm.
sys.modules["nnunetv2.training.nnUNetTrainer.primus.primus_trainers"] = ModuleType("primus_trainers")


def seed(folder: str, configuration: str, folds: str, *mirrored: str) -> None:
    """Biases and norms are moved off their first values, at which a residual block would do nothing."""
    from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer
    from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

    plans, dataset = PlansManager(str(Path(folder, "plans.json"))), json.loads(Path(folder, "dataset.json").read_text())
    sizes = len(dataset["channel_names"]), plans.get_label_manager(dataset).num_segmentation_heads
    for fold in range(int(folds)):
        torch.manual_seed(fold)
        network = nnUNetTrainer.build_network_architecture(plans, plans.get_configuration(configuration), *sizes)
        for parameter in network.parameters():
            if parameter.ndim == 1:
                parameter.data += 0.1 * torch.randn(len(parameter))
        checkpoint = {
            "network_weights": network.state_dict(),
            "trainer_name": "nnUNetTrainer" if mirrored else "nnUNetTrainerNoMirroring",
            "init_args": {"configuration": configuration},
            "inference_allowed_mirroring_axes": tuple(map(int, mirrored)) or None,
        }
        Path(folder, f"fold_{fold}").mkdir(exist_ok=True)
        torch.save(checkpoint, Path(folder, f"fold_{fold}", "checkpoint_final.pth"))


def plan(home: str, planner: str = "ExperimentPlanner") -> None:
    """The plans get batches of 2, narrower networks and a coarser 3d_lowres, so that a minute trains something."""
    _work_in(home)
    from nnunetv2.experiment_planning import plan_and_preprocess_api as api

    api.extract_fingerprints([1], num_processes=1, verbose=False)
    api.plan_experiments([1], planner, overwrite_plans_name="nnUNetPlans")
    (path,) = Path(home).glob("preprocessed/*/nnUNetPlans.json")
    configurations = (plans := json.loads(path.read_text()))["configurations"]
    for configuration in configurations.values():
        configuration["batch_size"] = 2 if len(configuration["patch_size"]) == 3 else 32
        arguments = configuration["architecture"]["arch_kwargs"]
        arguments["features_per_stage"] = [width // 2 for width in arguments["features_per_stage"]]
    coarser = {"data_identifier": "coarser", "spacing": [1.3, 1.5, 1.2], "patch_size": [24, 32, 24]}
    configurations["3d_lowres"] = {"inherits_from": "3d_fullres", **coarser}
    path.write_text(json.dumps(plans))
    api.preprocess([1], "nnUNetPlans", list(configurations), [1] * len(configurations))


def train(home: str, configuration: str, fold: str, steps: str) -> None:
    """One short epoch of one of its own trainers, which learns sooner than the default."""
    _work_in(home)
    os.environ.update(nnUNet_n_proc_DA="0")
    from nnunetv2.run.run_training import get_trainer_from_args

    trainer = get_trainer_from_args("1", configuration, int(fold), "nnUNetTrainerVanillaAdam1en3", device=CPU)
    trainer.initial_lr, trainer.num_epochs = 4e-3, 1
    trainer.num_iterations_per_epoch, trainer.num_val_iterations_per_epoch = int(steps), 1
    trainer.run_training()


def masks(folder: str, scans: str, out: str) -> None:
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor

    predictor = nnUNetPredictor(device=CPU, allow_tqdm=False)
    predictor.initialize_from_trained_model_folder(folder, None)
    Path(out).mkdir(exist_ok=True)
    predictor.predict_from_files_sequential(scans, out)


def command(*arguments: str) -> None:
    from nnunetv2.inference.predict_from_raw_data import predict_entry_point_modelfolder

    sys.argv[1:] = arguments
    predict_entry_point_modelfolder()


def _work_in(home: str) -> None:
    os.environ.update({f"nnUNet_{name}": str(Path(home, name)) for name in ("raw", "preprocessed", "results")})


if __name__ == "__main__":
    {stage.__name__: stage for stage in (seed, plan, train, masks, command)}[sys.argv[1]](*sys.argv[2:])
