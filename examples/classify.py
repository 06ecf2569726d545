"""Classifies an image with a pretrained ResNet that Ferrule compiles, and compares the result with PyTorch's.

    python examples/classify.py photo.jpg --model resnet18 --route onnx

Needs `timm`, which downloads the weights from huggingface.co. The ONNX route also needs `onnxscript`.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import timm
import torch
from PIL import Image
from timm.data.config import resolve_model_data_config
from timm.data.imagenet_info import ImageNetInfo
from timm.data.transforms_factory import create_transform

import ferrule

# The relative error that a whole network may have.
BOUNDS = {"strict": 1e-4, "tf32": 3e-3}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("image", type=Path)
    parser.add_argument("--model", choices=["resnet18", "resnet50"], default="resnet18")
    parser.add_argument("--route", choices=["torch", "onnx"], default="torch")
    parser.add_argument("--device", choices=["auto", "cuda", "sim", "reference"], default="auto")
    parser.add_argument("--precision", choices=list(BOUNDS), default="tf32")
    parser.add_argument("--size", type=int, help="the side of the image, by default the one of training")
    return parser.parse_args()


def load_image(path: Path, model: torch.nn.Module, size: int | None) -> torch.Tensor:
    """A batch of one image, scaled and normalised as in the model's training."""
    config = resolve_model_data_config(model, {"img_size": size})  # type: ignore[no-untyped-call]
    with Image.open(path) as image:
        pixels: torch.Tensor = create_transform(**config)(image.convert("RGB"))
    return pixels.unsqueeze(0)


def main() -> int:
    arguments = parse_arguments()
    model = timm.create_model(f"hf_hub:timm/{arguments.model}.a1_in1k", pretrained=True).eval()
    image = load_image(arguments.image, model, arguments.size)

    options = {"device": arguments.device, "precision": arguments.precision}
    if arguments.route == "torch":
        compiled = ferrule.compile(model, (image,), **options)
    else:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "model.onnx"
            torch.onnx.export(model, (image,), path, verbose=False)
            compiled = ferrule.compile(path, **options)
    logits = compiled(image)

    with torch.no_grad():
        expected = model(image)
    labels = ImageNetInfo()
    ours, theirs = logits[0].softmax(0), expected[0].softmax(0)
    print("Ferrule  PyTorch")
    for index in ours.topk(5).indices.tolist():
        print(f"{ours[index]:7.2%}  {theirs[index]:7.2%}  {labels.index_to_description(index)}")

    error, bound = float((logits - expected).norm() / expected.norm()), BOUNDS[arguments.precision]
    matches = error <= bound
    print(f"{'Matches' if matches else 'Differs from'} PyTorch: error {error:.1e}, bound {bound:.0e}")
    return 0 if matches else 1


if __name__ == "__main__":
    sys.exit(main())
