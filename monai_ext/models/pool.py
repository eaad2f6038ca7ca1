"""One model for any number of threads. Transforms and networks may keep state during a call, so each has a copy."""

import copy
import threading
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from monai.data import MetaTensor

from monai_ext.distributed import gathered
from monai_ext.models.backends.conversion import Conversion
from monai_ext.models.backends.winograd import WinogradNetwork
from monai_ext.models.model import Run, ScanModel
from monai_ext.models.networks.ensemble import members_of
from monai_ext.models.pipeline import Pipeline

_CUDA_SLOT = threading.Semaphore()  # cuDNN's settings belong to the whole process.
_BUILDING = threading.Lock()
_Owner = TypeVar("_Owner")


def sharing_weights(owner: _Owner, network: torch.nn.Module) -> _Owner:
    """A deep copy of a network, or of what holds it, with the same weights in memory."""
    return copy.deepcopy(owner, {id(tensor): tensor for tensor in network.state_dict(keep_vars=True).values()})


class ModelReplica:
    """One thread's copy of the model, which shares its weights."""

    def __init__(self, model: ScanModel) -> None:
        self.model = model
        self.requests: dict[Conversion | WinogradNetwork, Run] = {}
        self._augmentations: dict[str, Pipeline] = {}

    def augmentation(self, steps: Sequence[Mapping[str, Any]]) -> Pipeline:
        if (key := repr(steps)) not in self._augmentations:
            with _BUILDING:
                self._augmentations = {key: Pipeline("augmentation", steps, trust=self.model.trusted)}
        return self._augmentations[key]


class Pool:
    """Lends out copies of a model that share its weights. ``threads`` of them run the network at a time."""

    def __init__(self, model: ScanModel, threads: int) -> None:
        self.model = model
        self.conversion: Conversion | None = None
        self.member_conversions: Sequence[Conversion | WinogradNetwork] = ()
        self.backends_used: set[str] = set()
        self._idle: deque[ModelReplica] = deque()
        self._slots = _CUDA_SLOT if model.hardware.device.type == "cuda" else threading.Semaphore(threads)
        model.network.requires_grad_(False)

    @contextmanager
    def replica(self) -> Iterator[ModelReplica]:
        try:
            replica = self._idle.pop()
        except IndexError:
            replica = ModelReplica(sharing_weights(self.model, self.model.network))
        try:
            yield replica
        finally:
            self._idle.append(replica)

    @contextmanager
    def network_slot(self) -> Iterator[None]:
        """Wait until this thread may run the network."""
        with self._slots, self.model.hardware.repeatable():
            yield

    @torch.no_grad()
    def prepare(self, scan: MetaTensor, name: str, keep_history: bool = False) -> MetaTensor:
        """Return the preprocessed image. The scan's voxels may be changed."""
        with self.replica() as replica:
            return replica.model.preprocessing.ready(scan, name, keep_history)

    def output(
        self, replica: ModelReplica, images: torch.Tensor, name: str, member: int | None = None, variables: Any = ()
    ) -> Any:
        """Run the network or one of its members on a batch, through a conversion if there is one for that shape."""
        run: Run | None = None
        conversion: Conversion | WinogradNetwork | None = self.conversion
        if member is not None:
            conversion = self.member_conversions[member] if self.member_conversions else None
            run = members_of(replica.model.network)[member]
        backend = "torch"
        if conversion and images.shape == conversion.shape:
            backend = conversion.name
            run = replica.requests[conversion] = replica.requests.get(conversion) or conversion.request()
        with self.network_slot():
            output = replica.model.output(images, name, run, variables)
        self.backends_used.add(backend)
        return output

    def backends(self) -> str:
        """The back ends that any process has used. Every process must call this."""
        return ", ".join(sorted(set().union(*gathered(self.backends_used))))
