"""ResNet-18 over JPEG files, on the worker's GPU if it has one."""

import pyarrow as pa
import timm
import torch
from safetensors.torch import load_file
from torchvision.io import ImageReadMode, decode_jpeg
from torchvision.transforms.v2.functional import resize

SIDE = 224
# The card works on one batch while the next is decoded.
GPU_BATCH = 96
# A new batch size makes cuDNN plan every layer again, so a GPU sees only multiples of this.
GPU_STEP = 16
CPU_BATCH = 8

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
# An agent runs one worker for each of its threads.
torch.set_num_threads(1)
model = timm.create_model("resnet18")
model.load_state_dict(load_file("resnet18.safetensors"))
model = model.eval().to(device, memory_format=torch.channels_last)
mean = 255 * torch.tensor([0.485, 0.456, 0.406], device=device).view(3, 1, 1)
deviation = 255 * torch.tensor([0.229, 0.224, 0.225], device=device).view(3, 1, 1)
on_gpu = device.type == "cuda"
batch, step = (GPU_BATCH, GPU_STEP) if on_gpu else (CPU_BATCH, 1)


def infer(files: pa.Array) -> torch.Tensor:
    padded = -(-len(files) // step) * step
    pixels = torch.empty(padded, SIDE, SIDE, 3, dtype=torch.uint8, pin_memory=on_gpu)
    for row, file in enumerate(files):
        encoded = torch.frombuffer(bytearray(file.as_buffer()), dtype=torch.uint8)
        pixels[row] = resize(decode_jpeg(encoded, ImageReadMode.RGB), [SIDE, SIDE]).permute(1, 2, 0)
    images = pixels.to(device, non_blocking=True).permute(0, 3, 1, 2)
    return model((images - mean) / deviation).softmax(dim=1)[: len(files)]


def probabilities(files: pa.Array) -> torch.Tensor:
    """A row for each file, and a column for each ImageNet class."""
    with torch.inference_mode():
        return torch.cat([infer(files[start : start + batch]) for start in range(0, len(files), batch)])
