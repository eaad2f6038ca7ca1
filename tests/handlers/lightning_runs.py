"""A Lightning module that logs in each usual way. As a program, it trains in two processes."""

import sys

import lightning
import torch
from monai.data import MetaTensor, list_data_collate
from torch.utils.data import DataLoader

from monai_ext.handlers.lightning import MonitorCallback


def loader(count):
    """The image shows its label, but in scan 0 only one voxel of it, in scan 1 two, and so on."""
    cases = []
    for number in range(count):
        image, label = torch.zeros(2, 1, 8, 8, 8)
        label[0, 4, 4], image[0, 4, 4, : number + 1] = 1, 1
        cases.append({"image": MetaTensor(image, meta={"filename_or_obj": f"scan{number}.nii"}), "label": label})
    return DataLoader(cases, collate_fn=list_data_collate)


def segmenter(package=lightning, bad_batch=None):
    class Segmenter(package.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer, self.losses = torch.nn.Conv3d(1, 1, 1), []

        def forward(self, image):
            return self.layer(image)

        def training_step(self, batch, number):
            logits = self(batch["image"].as_tensor() * (torch.nan if number == bad_batch else 1))
            loss = (logits - batch["label"]).square().mean()
            self.losses.append(loss.item())
            self.log("number", float(number), on_step=True, on_epoch=True, batch_size=1)
            return {"loss": loss, "pred": logits.detach()}

        def on_train_epoch_end(self):
            self.log("late", 10.0 * self.current_epoch)

        def validation_step(self, batch, number):
            self.log("dice", self.current_epoch + number / 10, batch_size=1, sync_dist=True)
            return batch["image"]

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    return Segmenter()


def fitter(callback, package=lightning, **options):
    quiet = dict.fromkeys(("logger", "enable_progress_bar", "enable_model_summary", "enable_checkpointing"), False)
    return package.Trainer(callbacks=[callback], accelerator="cpu", **quiet, **{"max_epochs": 2} | options)


if __name__ == "__main__":
    fitter(MonitorCallback(sys.argv[1]), devices=2, strategy="ddp").fit(segmenter(), loader(4), loader(3))
