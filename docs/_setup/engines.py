# Make a network, a trainer and an evaluator that segment the scan into three classes.
import torch
from monai.data import DataLoader, Dataset
from monai.engines import SupervisedEvaluator, SupervisedTrainer
from monai.handlers import MeanDice, ValidationHandler, from_engine
from monai.losses import DiceCELoss
from monai.networks.nets import UNet
from monai.transforms import AsDiscreted, Compose, LoadImaged, Resized

keys = ["image", "label"]
steps = Compose([LoadImaged(keys, ensure_channel_first=True), Resized(keys, (16, 16, 16), mode="nearest-exact")])
loader = DataLoader(Dataset([{"image": "head.nii.gz", "label": "mask.nii.gz"}] * 2, steps))
network = UNet(3, 1, 3, channels=(4, 8), strides=(2,))

one_hot = AsDiscreted(["pred", "label"], argmax=(True, False), to_onehot=3)
metrics = {"dice": MeanDice(output_transform=from_engine(["pred", "label"]))}
evaluator = SupervisedEvaluator("cpu", loader, network, postprocessing=one_hot, key_val_metric=metrics)

optimizer, loss = torch.optim.Adam(network.parameters()), DiceCELoss(to_onehot_y=True, softmax=True)
trainer = SupervisedTrainer("cpu", 1, loader, network, optimizer, loss)
ValidationHandler(1, evaluator).attach(trainer)
