"""Whether the headline of `profile cell` names the slow line, on ordinary cells in a real kernel."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figure import Figure, trials
from benchmarks.models import minilm
from tests.support.kernel import Kernel

PLANTED = "# slow"
CELLS = {
    "pandas, by row": """
import numpy as np, pandas as pd
orders = pd.DataFrame({"price": np.random.rand(60_000), "count": np.random.randint(1, 9, 60_000)})
orders = orders[orders["price"] > 0.01].copy()
orders["total"] = orders.apply(lambda row: row["price"] * row["count"], axis=1)  # slow
orders.groupby("count")["total"].sum()
""",
    "pandas, by group": """
import numpy as np, pandas as pd
def summarise(frame):
    frame = frame.dropna()
    parts = []
    for _, group in frame.groupby("shop"):
        parts.append(group.describe())  # slow
    return pd.concat(parts)
sales = pd.DataFrame({"shop": np.arange(30_000) % 500, "sum": np.random.rand(30_000)})
report = summarise(sales)
""",
    "NumPy": """
import numpy as np
def nearest(points):
    points = points - points.mean(axis=0)
    distances = np.linalg.norm(points[:, None] - points[None], axis=-1)  # slow
    np.fill_diagonal(distances, np.inf)
    return distances.argmin(axis=1)
neighbours = [nearest(np.random.rand(700, 48)) for _ in range(5)]
""",
    "plain Python": """
import random
words = [str(random.randrange(9000)) for _ in range(20_000)]
unique = []
for word in words:
    if word not in unique:  # slow
        unique.append(word)
unique.sort()
""",
    "torch, training": """
import torch
net = torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.ReLU(), torch.nn.Linear(256, 10))
optimiser = torch.optim.SGD(net.parameters(), lr=0.01)
for step in range(40):
    loss = net(torch.randn(32, 256)).square().mean()
    loss = loss + 1e-4 * torch.linalg.svd(net[0].weight.detach())[1].max()  # slow
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
""",
    "a process pool": """
import difflib, multiprocessing
def similarity(number):
    a, b = (" ".join(str(i * k % 97) for i in range(400)) for k in (number + 1, number + 2))
    ratio = difflib.SequenceMatcher(None, a, b, autojunk=False).ratio()  # slow
    return round(ratio, 3)
with multiprocessing.get_context("fork").Pool(2) as pool:
    scores = pool.map(similarity, range(16))
""",
    "joblib, whose workers are there already": """
import hashlib, joblib
def derive(number):
    salt = str(number).encode()
    key = hashlib.pbkdf2_hmac("sha256", b"word", salt, 600_000)  # slow
    return key.hex()
keys = joblib.Parallel(2)(joblib.delayed(derive)(number) for number in range(24))
""",
    "asyncio": """
import asyncio
async def fetch(page):
    await asyncio.sleep(0.002)
    await asyncio.sleep(0.06)  # slow
    return page
async def crawl():
    for start in range(0, 40, 4):
        await asyncio.gather(*map(fetch, range(start, start + 4)))
await crawl()
""",
    "I/O": """
import gzip, json
def save(records):
    text = json.dumps(records).encode()
    with gzip.open("records.json.gz", "wb", compresslevel=9) as file:
        file.write(text)  # slow
records = [[i * 7919 % 10, i * 104729 % 7, i * i % 13, i % 997] for i in range(200_000)]
save(records)
""",
    "an inference pipeline": """
import numpy as np, onnxruntime
session = globals().get("session") or onnxruntime.InferenceSession(MODEL)
def embed(length):
    ids = np.random.randint(1000, 9000, (1, length))
    feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    hidden = session.run(None, feed)[0]  # slow
    return hidden.mean(axis=1)
vectors = np.concatenate([embed(length) for length in range(8, 108)])
ranks = np.argsort(vectors @ vectors[0])
""",
}


def measure(scale: float) -> Iterator[Figure]:
    repeats, missed = trials(5, scale), []
    with tempfile.TemporaryDirectory() as folder, Kernel(Path(folder)) as kernel:
        kernel.run(f"%load_ext perflab\nMODEL = {str(minilm())!r}")
        for title, cell in CELLS.items():
            line = next(at for at, text in enumerate(cell.strip().splitlines(), 1) if PLANTED in text)
            number = kernel.run(cell.strip()).count
            leads = [_lead(kernel.run("%perflab profile cell").value["text/plain"]) for _ in range(repeats)]
            missed += [title for lead in leads if not re.match(rf"`.+?` \(Cell {number}, line {line}\) takes", lead)]
    right = len(CELLS) - len(set(missed))
    measured = f"{right} of {len(CELLS)}, in each of {repeats} profiles" + f"; missed: {', '.join(missed)}" * bool(
        missed
    )
    yield Figure("cells whose headline names the planted line", measured, "all", not missed)


def _lead(text: str) -> str:
    return " ".join(text.split("\n\n")[1].split())
