"""Many real inputs, in an order that is seeded: sentences from Python's own manual, and crops of photographs."""

import pydoc_data.topics
import random
import re
from typing import Any

import numpy as np

Feeds = list[dict[str, Any]]
_PHOTOGRAPHS = ("astronaut", "chelsea", "coffee", "rocket")


def sentences(count: int) -> list[str]:
    paragraphs = (each for text in pydoc_data.topics.topics.values() for each in text.split("\n\n"))
    prose = (" ".join(each.split()) for each in paragraphs if each[:1].isupper() and not re.search(r"[=*-]{3}", each))
    found = sorted({each for text in prose for each in re.split(r"(?<=[.?]) ", text) if 20 < len(each) < 300})
    return random.Random(0).sample(found, count)


def tokenized(name: str, count: int) -> Feeds:
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    return [dict(tokenizer(each, return_tensors="np")) for each in sentences(count)]


def crops(count: int) -> Feeds:
    """Squares of 45% to 100% of a photograph's shorter side, half of them mirrored."""
    from PIL import Image
    from skimage import data

    arrays = [*(getattr(data, name)() for name in _PHOTOGRAPHS), data.stereo_motorcycle()[0]]
    photographs, rng, feeds = list(map(Image.fromarray, arrays)), random.Random(0), []
    for _ in range(count):
        photograph = rng.choice(photographs)
        side = int(min(photograph.size) * rng.uniform(0.45, 1))
        left, top = (rng.randint(0, each - side) for each in photograph.size)
        pixels = np.array(photograph.crop((left, top, left + side, top + side)).resize((224, 224)))[
            :, :: rng.choice((1, -1))
        ]
        scaled = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        feeds.append({"pixel_values": np.ascontiguousarray(scaled.transpose(2, 0, 1)[None], np.float32)})
    return feeds
