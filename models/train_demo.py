"""Trains the demo model on Fashion-MNIST, and writes it and its samples to models/demo.

Needs PyTorch and the data set, which Debian packages as dataset-fashion-mnist.
"""

import argparse
import gzip
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from torch import nn

EPOCHS = 4
BATCH = 128
CALIBRATION_SAMPLES = 64
TEST_SAMPLES = 500


def conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, groups: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False),
        nn.BatchNorm2d(outputs),
    )


class Residual(nn.Module):
    def __init__(self, first: nn.Module, second: nn.Module) -> None:
        super().__init__()
        self.first, self.second = first, second

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu(x + self.second(torch.relu(self.first(x))))


class DemoNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = conv(1, 24)
        self.depthwise = Residual(conv(24, 24, groups=24), conv(24, 24, kernel=1))
        self.down = conv(24, 48, stride=2)
        self.residual = Residual(conv(48, 48), conv(48, 48))
        self.classifier = nn.Linear(48 * 3 * 3, 10)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = nn.functional.max_pool2d(torch.relu(self.stem(x)), 2)
        x = self.residual(torch.relu(self.down(self.depthwise(x))))
        return self.classifier(nn.functional.avg_pool2d(x, 3, 2).flatten(1))


def read_split(folder: Path, split: str) -> tuple[torch.Tensor, torch.Tensor]:
    """Images scaled to [0, 1], and labels, from a pair of IDX files."""

    def payload(name: str, header_bytes: int) -> torch.Tensor:
        data = gzip.decompress((folder / f"{split}-{name}-ubyte.gz").read_bytes())
        return torch.tensor(np.frombuffer(data, np.uint8, offset=header_bytes))

    return payload("images-idx3", 16).reshape(-1, 1, 28, 28) / 255, payload("labels-idx1", 8).long()


def train(images: torch.Tensor, labels: torch.Tensor) -> nn.Module:
    model = DemoNet()
    model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    steps = len(images) // BATCH
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=EPOCHS * steps)
    for epoch in range(EPOCHS):
        for batch in torch.randperm(len(images))[: steps * BATCH].split(BATCH):
            loss = nn.functional.cross_entropy(model(images[batch]), labels[batch])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
        print(f"epoch {epoch + 1}: loss {loss.item():.3f}", flush=True)
    return model.eval()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--output", type=Path, default=Path(__file__).parent / "demo")
    args = parser.parse_args()

    torch.manual_seed(0)
    train_images, train_labels = read_split(args.data, "train")
    test_images, test_labels = read_split(args.data, "t10k")
    model = train(train_images, train_labels)

    path = args.output / "model.onnx"
    torch.onnx.export(
        model, (test_images[:1],), path, input_names=["image"], output_names=["scores"],
        opset_version=17, dynamo=False,
    )  # fmt: skip
    np.savez_compressed(args.output / "calib.npz", image=train_images[:CALIBRATION_SAMPLES])
    np.savez_compressed(args.output / "test.npz", image=test_images[:TEST_SAMPLES])
    np.savetxt(args.output / "labels.txt", test_labels[:TEST_SAMPLES], fmt="%d")

    session = onnxruntime.InferenceSession(path)
    scores = np.concatenate([session.run(None, {"image": x[None].numpy()})[0] for x in test_images])
    correct = scores.argmax(1) == test_labels.numpy()
    print(f"top-1: {correct.mean():.2%} of all test images,", end=" ")
    print(f"{correct[:TEST_SAMPLES].mean():.2%} of the first {TEST_SAMPLES}")


if __name__ == "__main__":
    main()
