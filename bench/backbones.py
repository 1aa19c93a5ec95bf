"""The networks behind LPIPS, FID and KID. Their weights come from Hugging Face on first use."""

import threading
import warnings
from functools import cache

import lpips
import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from torch import Tensor, nn
from torchvision.models import Inception3

from segcodec.codec.errors import SegcodecError

# Both are torchvision's ImageNet weights.
VGG, INCEPTION = "timm/vgg16.tv_in1k", "timm/inception_v3.tv_in1k"
INCEPTION_SIDE = 299
_one_at_a_time = threading.Lock()  # VGG's maps of a 1080p pair take gigabytes


def lpips_distance(reference: np.ndarray, distorted: np.ndarray) -> float:
    """Of two 8-bit RGB pictures."""
    with _one_at_a_time, torch.inference_mode():
        return float(_lpips()(_tensor(reference), _tensor(distorted)))


def inception_features(picture: np.ndarray) -> np.ndarray:
    """The 2,048 means of the last maps."""
    with _one_at_a_time, torch.inference_mode():
        resized = nn.functional.interpolate(_tensor(picture), INCEPTION_SIDE, mode="bilinear")
        return _inception()(resized)[0].numpy()


def _tensor(picture: np.ndarray) -> Tensor:
    """1 x 3 x height x width, from -1 to 1."""
    return torch.tensor(picture).permute(2, 0, 1)[None] / 127.5 - 1


@cache
def _lpips() -> nn.Module:
    with warnings.catch_warnings(action="ignore"):  # it calls torchvision in a deprecated way
        metric = lpips.LPIPS(net="vgg", pnet_rand=True, verbose=False)
    # The package cuts VGG's features into slices, in which the layers keep their numbers.
    names = {name: "features." + name.partition(".")[2] for name in metric.net.state_dict()}
    metric.net.load_state_dict(_weights(VGG, names))
    return metric.eval()


@cache
def _inception() -> nn.Module:
    network = Inception3(aux_logits=False, init_weights=False)
    network.fc = nn.Identity()
    network.load_state_dict(_weights(INCEPTION, {name: name for name in network.state_dict()}))
    return network.eval()


def _weights(model: str, names: dict[str, str]) -> dict[str, Tensor]:
    """`names` gives each wanted tensor's name in the file."""
    try:
        path = hf_hub_download(model, "model.safetensors")
    except OSError as error:
        raise SegcodecError(
            f"cannot download {model} from Hugging Face: {str(error).splitlines()[0]}"
        ) from None
    with safe_open(path, "pt") as file:
        return {ours: file.get_tensor(theirs) for ours, theirs in names.items()}
