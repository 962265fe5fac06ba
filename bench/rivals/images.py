"""Makes the model and the photos, and classifies them by hand with a DataLoader.

images.py make FOLDER COUNT pretrained|seeded
images.py classify FOLDER COUNT WORKERS    prints the seconds, then each photo's two scores
"""

import io
import sys
import time
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from torch.utils.data import DataLoader
from torchvision.io import ImageReadMode, decode_jpeg, read_file
from torchvision.transforms.v2.functional import resize

# Photos repeat after this many, which neither side takes advantage of.
DISTINCT = 2000
BATCH = 256


def photo(seed: int) -> bytes:
    """Blotches and grain, the size of a CelebA face in pixels and about so in bytes."""
    random = np.random.default_rng(seed)
    side = random.integers(2, 24)
    blotches = Image.fromarray(random.integers(0, 256, (side, side, 3), np.uint8))
    pixels = np.asarray(blotches.resize((178, 218))) + random.normal(0, 4, (218, 178, 1))
    encoded = io.BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(encoded, "JPEG")
    return encoded.getvalue()


def make(folder: Path, count: int, weights: str) -> None:
    torch.manual_seed(0)
    pretrained = weights == "pretrained"
    model = timm.create_model("resnet18.a1_in1k", pretrained, zero_init_last=False)
    save_file(model.state_dict(), folder / "resnet18.safetensors")
    photos = [photo(seed) for seed in range(min(count, DISTINCT))]
    (folder / "photos").mkdir()
    for number in range(count):
        (folder / "photos" / f"{number:06}.jpg").write_bytes(photos[number % DISTINCT])


class Photos:
    def __init__(self, folder: Path, count: int) -> None:
        self.folder, self.count = folder, count

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, number: int) -> torch.Tensor:
        encoded = read_file(str(self.folder / "photos" / f"{number:06}.jpg"))
        image = resize(decode_jpeg(encoded, ImageReadMode.RGB), [224, 224])
        return image.permute(1, 2, 0)


def classify(folder: Path, count: int, workers: int) -> None:
    on_gpu = torch.cuda.is_available()
    device = "cuda" if on_gpu else "cpu"
    model = timm.create_model("resnet18")
    model.load_state_dict(load_file(folder / "resnet18.safetensors"))
    model = model.eval().to(device, memory_format=torch.channels_last)
    mean = 255 * torch.tensor([0.485, 0.456, 0.406], device=device).view(3, 1, 1)
    deviation = 255 * torch.tensor([0.229, 0.224, 0.225], device=device).view(3, 1, 1)
    loader = DataLoader(
        Photos(folder, count),
        BATCH if on_gpu else 8,
        num_workers=workers,
        pin_memory=on_gpu,
        persistent_workers=True,
    )
    # On a GPU the first pass starts the workers and plans the layers.
    for _ in range(2 if on_gpu else 1):
        began, parts = time.perf_counter(), []
        with torch.inference_mode():
            for pixels in loader:
                images = pixels.to(device, non_blocking=True).permute(0, 3, 1, 2)
                classes = model((images - mean) / deviation).softmax(dim=1)
                sums = [classes[:, :398].sum(dim=1), classes[:, 924:970].sum(dim=1)]
                parts.append(torch.stack(sums, dim=1))
        scores = torch.cat(parts).cpu().tolist()
        seconds = time.perf_counter() - began
    print(seconds)
    for animal, food in scores:
        print(animal, food)


if __name__ == "__main__":
    verb, folder, count, last = sys.argv[1:]
    if verb == "make":
        make(Path(folder), int(count), last)
    else:
        classify(Path(folder), int(count), int(last))
