"""A language model's tokenizer and configuration, and the prompts that they make. No weights are read here."""

import contextlib
import itertools
import json
import operator
import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from perflab.core import checks, limits
from perflab.core.document import Document
from perflab.core.errors import PerflabError, in_brief, missing_extra
from perflab.core.files import as_path
from perflab.core.overwriting import allow_writing
from perflab.core.progress import Progress
from perflab.engines import pretrained
from perflab.engines.companions import (
    GENAI_CONFIG,
    TOKENIZER,
    companion,
    companions_for,
    find_companion,
    is_there_already,
    own_companions,
)
from perflab.models.files import model_of
from perflab.models.hub import download_companions
from perflab.models.sources import HUB, label, locate, on_hub, short_label
from perflab.models.stock import is_transformers_model, saved_config
from perflab.workloads.prompts import Prompts, read_prompts

_NAME_ONE = "Name one with --tokenizer: hf://OWNER/REPO, a folder, a tokenizer.json or a variable."


class Words(NamedTuple):
    """A tokenizer: as its file has it, and ready to encode and decode."""

    saved: str
    codec: Any


@dataclass(frozen=True)
class Language:
    """`home` is the file that the model's companions lie beside.

    The `tokenizer` is one of those, unless it `is_named`. Prompts that are token ids need none.
    """

    prompts: Prompts
    tokenizer: Words | None = None
    home: Path | None = None
    is_named: bool = False
    context: int | None = None

    def allow_beside(self, output: object) -> None:
        """Refuse at once an output whose folder has another model's tokenizer or configuration."""
        if self.home and output is not None:
            target = as_path(output, "output")
            places = companions_for(self.home, target).items()
            changed = [place for place, file in places if not is_there_already(file, place)]
            allow_writing(changed, own_companions(target), advice=f": {target.name!r} needs a file of that name")

    def write_beside(self, model: Path) -> None:
        """So that a model that was made from this one needs no --tokenizer."""
        for place, file in companions_for(self.home, model).items() if self.home else ():
            shutil.copyfile(file, place)
        if self.tokenizer is not None and self.is_named:
            companion(model, TOKENIZER).write_text(self.tokenizer.saved, "utf-8")

    def text(self, tokens: Sequence[int]) -> str:
        if self.tokenizer is None:
            return "".join(f" {each}" for each in tokens)
        return str(self.tokenizer.codec.decode(list(tokens), skip_special_tokens=False))

    def continuation(self, number: int, tokens: Sequence[int]) -> str:
        """Some tokenizers drop the space that a text starts with."""
        before, whole = (self.text([*self.prompts.tokens[number], *more]) for more in ((), tokens))
        return whole[shared_start(before, whole) :]


def shared_start(ours: Sequence[object], theirs: Sequence[object]) -> int:
    return sum(itertools.takewhile(bool, map(operator.eq, ours, theirs)))


def read_language(
    model: object,
    given: object,
    new_tokens: object,
    tokenizer: object,
    progress: Progress,
    batch: object = 1,
    cut: bool = False,
) -> Language:
    """It refuses whatever the configuration alone shows can't be run. Prompts that are to be `cut` may be too long."""
    count, rows = checks.whole("number of new tokens", new_tokens), checks.whole("batch size", batch)
    if count < 2:
        raise PerflabError("Decoding starts with the second token, so --new-tokens must be at least 2.")
    listed, home = read_prompts(given), home_of(model := model_of(model), progress)
    config = saved_config(model) if is_transformers_model(model) else _config(home, pretrained.CONFIG)
    # An export of a quantised checkpoint runs as any other does.
    pretrained.require_supported(config if _is_checkpoint(model, home) else {**config, "quantization_config": None})
    if _is_checkpoint(model, home) and not pretrained.is_causal(config):
        kind = pretrained.architecture_of(config) or "The model"
        raise PerflabError(f"{kind} is no causal language model, so it can't generate. `run` times it.")
    needs_one = any(isinstance(each, str) for each in listed)
    found = _tokenizer(tokenizer, progress) if tokenizer is not None else _own_tokenizer(model, home, needs_one)
    encoded = [tuple(found.codec.encode(each).ids) if isinstance(each, str) else each for each in listed]
    prompts = Prompts(dict(enumerate(read_prompts(encoded))), count, rows)  # type: ignore[arg-type]
    genai = _config(home, GENAI_CONFIG).get("model", {})
    context = pretrained.context_of(config) or (genai.get("context_length") if isinstance(genai, dict) else None)
    prompts.require_within(None if cut else context, config.get("vocab_size") if _is_checkpoint(model, home) else None)
    limits.GENERATED.check(rows * (max(prompts.lengths) * (not cut) + count), "The batch, with its new tokens,")
    return Language(prompts, found, home, tokenizer is not None, context)


def home_of(model: object, progress: Progress) -> Path | None:
    """For a model in memory, it is that of the one that it was loaded from, if that can still be found."""
    if on_hub(model):
        found = download_companions(str(model)[len(HUB) :], progress)
        if found and (found.name != pretrained.CONFIG or pretrained.is_pretrained(found)):
            return found
    if isinstance(model, str | os.PathLike):
        return Path(str(locate(model, "model", progress)))
    name = str(getattr(model, "name_or_path", ""))
    if name and os.path.isdir(name):
        return Path(name, pretrained.CONFIG)
    with contextlib.suppress(PerflabError):
        return download_companions(name, progress) if re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) else None
    return None


def _is_checkpoint(model: object, home: Path | None) -> bool:
    return is_transformers_model(model) or pretrained.is_pretrained(home)


def _config(home: Path | None, name: str) -> pretrained.Config:
    return pretrained.read_config(file) if home and (file := find_companion(home, name)) else {}


def _own_tokenizer(model: object, home: Path | None, is_needed: bool) -> Any:
    file = home and find_companion(home, TOKENIZER)
    if not is_needed:
        with contextlib.suppress(PerflabError):
            return file and _parsed(Document.read(file).text, repr(file.name))
        return None
    if file is None:
        raise PerflabError(f"There is no {TOKENIZER} beside {short_label(model)!r}. {_NAME_ONE}")
    return _parsed(Document.read(file).text, repr(file.name))


def _tokenizer(given: Any, progress: Progress) -> Any:
    if not isinstance(given, str | os.PathLike):
        if not hasattr(own := getattr(given, "backend_tokenizer", given), "to_str"):
            raise PerflabError(f"A {type(given).__name__} is no fast tokenizer. {_NAME_ONE}")
        return _parsed(own.to_str(), "The tokenizer")
    if on_hub(given):
        address = str(given).rstrip("/")
        file = Path(
            str(locate(address if address.endswith(".json") else f"{address}/{TOKENIZER}", "tokenizer", progress))
        )
    elif (file := as_path(given, "tokenizer")).is_dir():
        file /= TOKENIZER
    if not file.is_file():
        raise PerflabError(f"There is no tokenizer file {label(file)!r}. {_NAME_ONE}")
    return _parsed(Document.read(file).text, repr(file.name))


def _parsed(text: str, title: str) -> Any:
    """It is a copy, so the user's own keeps its padding."""
    try:
        from tokenizers import Tokenizer
    except ImportError:
        raise missing_extra("A prompt in words", "transformers") from None
    try:
        found = Tokenizer.from_str(json.dumps(json.loads(text) | {"padding": None, "truncation": None}))
        # From version 1 on, it must be compiled.
        return Words(text, found.compile() if hasattr(found, "compile") else found)
    except Exception as error:
        raise PerflabError(f"{title} is no tokenizer: {in_brief(str(error))}") from None
