"""Needs torch. Exports small classifiers to FOLDER, with their logits and input gradients."""

import sys
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import nn


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv1d(width, width, 3, padding=1), nn.BatchNorm1d(width), nn.ReLU(),
            nn.Conv1d(width, width, 3, padding=1), nn.BatchNorm1d(width),
        )  # fmt: skip

    def forward(self, x):
        return torch.relu(x + self.body(x))


def resnet():
    stages = [part for _ in range(3) for part in (Block(32), nn.MaxPool1d(2))]
    head = nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Dropout(), nn.Linear(32, 3)
    return nn.Sequential(nn.Conv1d(2, 32, 7, padding=3), *stages, *head)


class CnnGru(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Sequential(
            nn.Conv2d(1, 32, (2, 8)), nn.SELU(), nn.AvgPool2d((1, 4), ceil_mode=True)
        )
        self.gru, self.out = nn.GRU(32, 64, batch_first=True), nn.Linear(64, 3)

    def forward(self, x):
        _, last = self.gru(self.conv(x.unsqueeze(1)).squeeze(2).transpose(1, 2))
        return torch.log_softmax(self.out(last[-1]), 1)


class BiLstm(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(2, 32, 2, batch_first=True, bidirectional=True)
        self.out = nn.Linear(64, 3)

    def forward(self, x):
        return self.out(self.lstm(x.permute(0, 2, 1))[0].mean(1))


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.patch, self.out = nn.Conv1d(2, 32, 8, stride=8), nn.Linear(32, 3)
        self.first, self.places = (nn.Parameter(torch.randn(1, n, 32)) for n in (1, 17))
        layer = nn.TransformerEncoderLayer(32, 4, 64, activation="gelu", batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)

    def forward(self, x):
        tokens = torch.cat(
            [self.first.expand(x.shape[0], -1, -1), self.patch(x).transpose(1, 2)], 1
        )
        return self.out(self.encoder(tokens + self.places)[:, 0])


MODELS = {"resnet": resnet, "gru": CnnGru, "lstm": BiLstm, "transformer": Transformer}
BATCHES = {"one": 1, "four": 4, "open": 2}


def built(name):
    torch.manual_seed(0)
    model = MODELS[name]()
    model(torch.randn(32, 2, 128) * 2)  # So that the normalisations' statistics are not 0 and 1.
    return model.eval()


def main(folder):
    warnings.simplefilter("ignore")
    for name in MODELS:
        model, x = built(name), torch.randn(7, 2, 128, requires_grad=True)
        (gradient,) = torch.autograd.grad(((y := model(x))[:, 0] - y[:, 1]).sum(), x)
        np.savez(folder / name, x=x.detach(), y=y.detach(), gradient=gradient)
        for batch, size in BATCHES.items():
            old = {"dynamic_axes": {"iq": {0: "n"}}} if batch == "open" else {}
            new = {"dynamic_shapes": ({0: "n"},)} if batch == "open" else {}
            for exporter, options in (
                ("script", {"dynamo": False, **old}),
                ("dynamo", {"dynamo": True, **new}),
            ):
                path, example = (
                    folder / f"{name}-{exporter}-{batch}.onnx",
                    (torch.randn(size, 2, 128),),
                )
                torch.onnx.export(
                    model, example, path, input_names=["iq"], verbose=False, **options
                )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
