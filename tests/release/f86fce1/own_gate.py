"""A part of the model in own.py."""

from torch import nn


class Gate(nn.Module):
    def __init__(self, width, slope):
        super().__init__()
        self.linear = nn.Linear(width, width)
        self.activation = nn.LeakyReLU(slope)

    def forward(self, x):
        return self.activation(x) * self.linear(x).sigmoid()
