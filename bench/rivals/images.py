"""Makes the model and the photos, and classifies them by hand with a DataLoader.

images.py make FOLDER COUNT pretrained|seeded
images.py classify FOLDER COUNT WORKERS    prints the seconds of the usual and of the tuned
    loader, then each photo's two scores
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
from torchvision import transforms
from torchvision.io import ImageReadMode, decode_jpeg, read_file
from torchvision.transforms.v2.functional import resize

# Photos repeat after this many, which neither side takes advantage of.
DISTINCT = 2000
BATCH = 256
MEAN, DEVIATION = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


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
    """The usual way gives normalised floats from Pillow. The tuned one leaves them as bytes for the GPU."""

    def __init__(self, folder: Path, count: int, tuned: bool) -> None:
        self.folder, self.count, self.tuned = folder, count, tuned
        steps = [transforms.Resize((224, 224)), transforms.ToTensor(), transforms.Normalize(MEAN, DEVIATION)]
        self.usual = transforms.Compose(steps)

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, number: int) -> torch.Tensor:
        path = self.folder / "photos" / f"{number:06}.jpg"
        if not self.tuned:
            return self.usual(Image.open(path).convert("RGB"))
        return resize(decode_jpeg(read_file(str(path)), ImageReadMode.RGB), [224, 224]).permute(1, 2, 0)


def classify(photos: Photos, workers: int) -> tuple[float, list[list[float]]]:
    on_gpu = torch.cuda.is_available()
    device = "cuda" if on_gpu else "cpu"
    model = timm.create_model("resnet18")
    model.load_state_dict(load_file(photos.folder / "resnet18.safetensors"))
    model = model.eval().to(device, memory_format=torch.channels_last)
    mean, deviation = (255 * torch.tensor(each, device=device).view(3, 1, 1) for each in (MEAN, DEVIATION))
    loader = DataLoader(photos, BATCH if on_gpu else 8, num_workers=workers, pin_memory=on_gpu, persistent_workers=True)
    # On a GPU the first pass starts the workers and plans the layers.
    for _ in range(2 if on_gpu else 1):
        began, parts = time.perf_counter(), []
        with torch.inference_mode():
            for pixels in loader:
                images = pixels.to(device, non_blocking=True)
                if photos.tuned:
                    images = (images.permute(0, 3, 1, 2) - mean) / deviation
                classes = model(images).softmax(dim=1)
                parts.append(torch.stack([classes[:, :398].sum(dim=1), classes[:, 924:970].sum(dim=1)], dim=1))
        scores = torch.cat(parts).cpu().tolist()
        seconds = time.perf_counter() - began
    return seconds, scores


if __name__ == "__main__":
    verb, folder, count, last = sys.argv[1:]
    if verb == "make":
        make(Path(folder), int(count), last)
    else:
        (usual, _), (tuned, scores) = (
            classify(Photos(Path(folder), int(count), way), int(last)) for way in (False, True)
        )
        print(usual, tuned, *(score for both in scores for score in both))
