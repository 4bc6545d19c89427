"""The zoo's networks that torchvision does not have."""

import torch
import torchvision
from torch import nn


def conv(inputs: int, outputs: int, kernel: int = 3, groups: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, groups=groups, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(),
    )


def double_conv(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(conv(inputs, outputs), conv(outputs, outputs))


class UNet(nn.Module):
    """Four levels with long skip connections and transposed convolutions."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(map(double_conv, (3, 16, 32, 64), (16, 32, 64, 128)))
        self.grow = nn.ModuleList(nn.ConvTranspose2d(2 * c, c, 2, 2) for c in (64, 32, 16))
        self.up = nn.ModuleList(double_conv(2 * c, c) for c in (64, 32, 16))
        self.head = nn.Conv2d(16, 2, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips: list[torch.Tensor] = []
        for block in self.down:
            x = block(nn.functional.max_pool2d(x, 2) if skips else x)
            skips.append(x)
        skips.pop()
        for grow, block in zip(self.grow, self.up, strict=True):
            x = block(torch.cat([skips.pop(), grow(x)], 1))
        return self.head(x)


class Detector(nn.Module):
    """MobileNetV2, a feature pyramid, and class and box heads that its three levels share."""

    TAPS = {6: 32, 13: 96, 17: 320}  # The channels of the last block at strides 8, 16 and 32.

    def __init__(self, width: int = 64, anchors: int = 3, classes: int = 20) -> None:
        super().__init__()
        self.backbone = torchvision.models.mobilenet_v2().features[: max(self.TAPS) + 1]
        self.pyramid = torchvision.ops.FeaturePyramidNetwork(list(self.TAPS.values()), width)
        self.heads = nn.ModuleList(
            nn.Sequential(conv(width, width), nn.Conv2d(width, anchors * size, 3, padding=1))
            for size in (classes, 4)
        )
        self.anchors = anchors

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        taps = {}
        for index, block in enumerate(self.backbone):
            x = block(x)
            if index in self.TAPS:
                taps[str(index)] = x
        levels = self.pyramid(taps).values()
        scores, boxes = (
            torch.cat([self.by_anchor(head(level)) for level in levels], 1) for head in self.heads
        )
        return scores.sigmoid(), boxes

    def by_anchor(self, x: torch.Tensor) -> torch.Tensor:
        return x.permute(0, 2, 3, 1).reshape(x.shape[0], -1, x.shape[1] // self.anchors)


class DeepLabV3(nn.Module):
    """torchvision's, on MobileNetV3: its head has dilations of 12, 24 and 36."""

    def __init__(self) -> None:
        super().__init__()
        segmentation = torchvision.models.segmentation
        self.network = segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None)
        # Fitted to one value from each sample, the pooled branch's norm would blow up any other.
        self.network.classifier[0].convs[-1][2] = nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.network(x)["out"]


class DilatedAudio(nn.Module):
    """Gated, causal residual blocks whose dilation doubles up to 512, in the manner of WaveNet."""

    def __init__(self, width: int = 32, depth: int = 10, levels: int = 16) -> None:
        super().__init__()
        self.stem = nn.Conv1d(1, width, 1)
        self.dilated = nn.ModuleList(
            nn.Conv1d(width, 2 * width, 2, dilation=2**level) for level in range(depth)
        )
        self.mix = nn.ModuleList(nn.Conv1d(width, width, 1) for _ in range(depth))
        self.head = nn.Conv1d(width, levels, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.stem(x)
        for dilated, mix in zip(self.dilated, self.mix, strict=True):
            signal, gate = dilated(nn.functional.pad(x, (dilated.dilation[0], 0))).chunk(2, 1)
            x = x + mix(signal.tanh() * gate.sigmoid())
        return self.head(x.relu())


class SuperResolution(nn.Module):
    """Doubles an image's size: a pixel shuffle gives the detail that a bilinear resize lacks."""

    def __init__(self, width: int = 16) -> None:
        super().__init__()
        layers = []
        for inputs in (3, width, width):
            layers += [nn.Conv2d(inputs, width, 3, padding=1), nn.PReLU(width)]
        self.detail = nn.Sequential(*layers, nn.Conv2d(width, 12, 3, padding=1), nn.PixelShuffle(2))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.detail(x) + nn.functional.interpolate(x, scale_factor=2, mode="bilinear")


def keyword_spotter(width: int = 64, words: int = 12) -> nn.Module:
    """A depthwise-separable CNN on 49 frames of 10 cepstral coefficients."""
    layers = [nn.Conv2d(1, width, (10, 4), 2, (5, 1)), nn.BatchNorm2d(width), nn.ReLU()]
    for _ in range(4):
        layers += [conv(width, width, groups=width), conv(width, width, kernel=1)]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, words), nn.Softmax(1)]
    return nn.Sequential(*layers, *head)
