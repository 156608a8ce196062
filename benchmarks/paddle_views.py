"""What perflab's passes are worth on a Paddle program of many reshapes, with Paddle's own in-place pass off."""

from collections.abc import Iterator
from typing import Any

import paddle

import perflab
from benchmarks.figure import Figure


class Reshapes(paddle.nn.Layer):
    """Twelve reshapes of a 4 MB tensor, with an activation before and after."""

    def forward(self, x: Any) -> Any:
        x = paddle.nn.functional.relu(x)
        for power in range(12):
            x = x.reshape([2 ** (power + 1), -1])
        return x + 1


def measure(scale: float) -> Iterator[Figure]:
    variants = {
        "copying": {},
        "`inplace_views`": {"on": ["inplace_views"]},
        "`fuse_reshapes`": {"on": ["fuse_reshapes"]},
        "Paddle's `inplace_pass`": {"off": []},
    }
    settings = {"off": ["inplace_pass"], "options": {"onednn": False}}
    frame = perflab.run(Reshapes(), variants, shapes={"x": (1024, 1024)}, budget=6 * scale, **settings).frame
    for row in frame[1:].itertuples():
        measured = (
            f"{1 / row.ratio:.1f}x ({1 / row.ratio_high:.1f} to {1 / row.ratio_low:.1f}), error {row.max_error:g}"
        )
        target = ("at least 2x", row.ratio <= 0.5 and row.max_error == 0) if row.Index == 1 else ("", None)
        yield Figure(f"speed-up from {row.variant}", measured, *target)
