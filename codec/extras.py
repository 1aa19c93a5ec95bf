"""The libraries that only some commands need, and the extras in pyproject.toml that install them."""

from importlib.util import find_spec

from segcodec.codec.errors import SegcodecError

EXTRAS = {
    "torch": "train",
    "torch_geometric": "train",
    "pytorch_msssim": "train",
    "distributed": "cluster",
    "mediapipe": "poses",
    "pygame": "play",
    "lpips": "perceptual",
    "torchvision": "perceptual",
    "huggingface_hub": "perceptual",
    "compressai": "compressai",
    "skvideo": "test",
}


def require(user: str, *modules: str) -> None:
    """Refuse a command or option, such as "--device cuda", if one of its modules is not installed."""
    for module in modules:
        if not find_spec(module):
            extra = EXTRAS[module]
            raise SegcodecError(f"{user} needs the {extra} extra: pip install 'segcodec[{extra}]'")
