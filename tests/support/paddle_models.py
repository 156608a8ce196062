"""Small Paddle layers. As a program, it saves the CNN at the given prefix."""

import sys

import paddle
from paddle import nn
from paddle.static import InputSpec


class Cnn(nn.Layer):
    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.head = nn.Conv2D(3, 8, 3, padding=1), nn.BatchNorm2D(8), nn.Linear(8 * 64, 4)

    def forward(self, x):
        y = nn.functional.relu(self.norm(self.conv(x)))
        return self.head(y.reshape([-1, 8, 64]).unsqueeze(1).squeeze(1).flatten(1))


class Shift(nn.Layer):
    def forward(self, x):
        return x - 1


class Branching(nn.Layer):
    """Both its branch and its number of loops depend on the data."""

    def __init__(self):
        super().__init__()
        self.linear, self.drop, self.shift = nn.Linear(4, 4), nn.Dropout(), Shift()

    def forward(self, x, scale=2.0):
        y = self.drop(self.linear(x))
        if x.sum() > 0:  # noqa: SIM108
            y = y.reshape([-1, 2]).reshape([-1, 4]) * scale
        else:
            y = self.shift(y)
        while y.abs().sum() < 100:
            y = y * 2 + 1
        return y, y.reshape([-1])


def save(model, prefix, *shapes):
    specs = [InputSpec(shape, "float32", name) for shape, name in zip(shapes, "xyz", strict=False)]
    paddle.jit.save(model, str(prefix), input_spec=specs)


if __name__ == "__main__":
    cnn = Cnn()
    cnn.eval()
    save(cnn, sys.argv[1], [None, 3, 8, 8])
