"""Downloads from the Hugging Face hub, into its usual cache."""

import contextlib
import inspect
import io
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from tqdm import tqdm

from perflab.core.errors import PerflabError, missing_extra, summarise
from perflab.core.progress import Progress
from perflab.engines import companions, pretrained
from perflab.engines.registry import own_engine
from perflab.graph.files import external_files, may_have_external_weights, read_outline

_ADDRESS = re.compile(rf"{pretrained.REPOSITORY.pattern}(?:/(?P<file>[^/]+(?:/[^/]+)*)|/?)")


def download(address: str, progress: Progress, is_model: bool = True) -> Path:
    """Fetch `[TYPE/]OWNER/REPO[@REVISION][/FILE]` and the files that hold its weights."""
    if (place := _place(address))["file"] in (None, pretrained.CONFIG) and is_model:
        return _pretrained(place, progress)
    if place["file"] is None:
        raise PerflabError(f"'hf://{address}' names no file in a repository. Write it as hf://OWNER/REPO/FILE.")
    path = _fetch(place, file := place["file"], progress)
    if path.suffix.lower() == ".onnx" and may_have_external_weights(path):
        for location in external_files(read_outline(path, need_weights=False)[0]):
            _fetch(place, posixpath.normpath(posixpath.join(posixpath.dirname(file), location)), progress)
    elif (engine := own_engine(path)) and (suffix := engine.weight_suffixes.get(path.suffix.lower())):
        # A model may have no weights. If it needs them, its engine says so.
        with contextlib.suppress(PerflabError):
            _fetch(place, file.removesuffix(path.suffix) + suffix, progress)
    return path


def download_companions(address: str, progress: Progress) -> Path | None:
    """What lies beside a language model, without its weights. It gives the place that its main file is to have."""
    file = (place := _place(address))["file"] or pretrained.CONFIG
    folder, main = posixpath.dirname(file), None
    for name in (*companions.NEEDED, *companions.FOR_GENAI, companions.GENAI_CONFIG):
        for where in dict.fromkeys([folder, posixpath.dirname(folder)][: 1 + (folder in companions.EXPORT_FOLDERS)]):
            with contextlib.suppress(PerflabError):
                found = _fetch(place, posixpath.join(where, name), progress)
                main = found.parent / posixpath.relpath(file, where or ".")
                break
    return main


def _place(address: str) -> re.Match[str]:
    try:
        import huggingface_hub  # noqa: F401
    except ImportError:
        raise missing_extra("An hf:// address", "hub") from None
    if not (place := _ADDRESS.fullmatch(address)):
        raise PerflabError(
            f"'hf://{address}' names no repository. Write it as hf://OWNER/REPO or hf://OWNER/REPO/FILE."
        )
    return place


def _pretrained(place: re.Match[str], progress: Progress) -> Path:
    """What can't be run is refused before its weights are fetched."""
    if not pretrained.is_pretrained(file := _fetch(place, pretrained.CONFIG, progress)):
        raise PerflabError(
            f"{place['repository']!r} is no transformers model. Name a file in it: hf://OWNER/REPO/FILE."
        )
    pretrained.require_supported(config := pretrained.read_config(file))
    names = [pretrained.WEIGHTS]
    if not file.with_name(pretrained.WEIGHTS).exists():
        with contextlib.suppress(PerflabError):
            names = pretrained.shard_names(_fetch(place, pretrained.INDEX, progress))
    pretrained.require_room(config, sum(_size(place, file.with_name(name)) for name in names))
    for name in names:
        try:
            _fetch(place, name, progress)
        except PerflabError as error:
            raise PerflabError(f"{error} perflab reads weights only as safetensors.") from None
    # The builder needs a tokenizer.
    for name in (
        (companions.TOKENIZER, *companions.FOR_GENAI) if pretrained.is_causal(config) else [pretrained.PREPROCESSOR]
    ):
        with contextlib.suppress(PerflabError):
            _fetch(place, name, progress)
    return file


def _size(place: re.Match[str], file: Path) -> int:
    """0 if the hub doesn't say. The download then names the cause."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    if file.exists():
        return file.stat().st_size
    with contextlib.suppress(Exception), _without_telemetry():
        url = hf_hub_url(place["repository"], file.name, revision=place["revision"] and unquote(place["revision"]))
        return get_hf_file_metadata(url).size or 0
    return 0


@contextlib.contextmanager
def _without_telemetry() -> Iterator[None]:
    from huggingface_hub import constants

    was_off, constants.HF_HUB_DISABLE_TELEMETRY = constants.HF_HUB_DISABLE_TELEMETRY, True
    try:
        yield
    finally:
        constants.HF_HUB_DISABLE_TELEMETRY = was_off


def _fetch(place: re.Match[str], file: str, progress: Progress) -> Path:
    from huggingface_hub import errors, hf_hub_download

    repository, revision = place["repository"], place["revision"] and unquote(place["revision"])
    done = 0.0

    class Bar(tqdm):  # type: ignore[type-arg]
        """The hub's own bar is a widget, which a saved notebook can't show."""

        monitor_interval = 0

        def __init__(self, total: float | None = None, initial: float = 0, **unused: Any) -> None:
            super().__init__(total=total, initial=initial, file=io.StringIO())

        def display(self, msg: str | None = None, pos: int | None = None) -> None:
            # A download from Xet storage has two bars: for the bytes received, and for those written.
            nonlocal done
            done = max(done, self.n / (self.total or self.n or 1))
            progress.show(done, f"downloading {file}")

    # Before 1.1 the hub takes no bar, and draws its own.
    bar: dict[str, Any] = {"tqdm_class": Bar} if "tqdm_class" in inspect.signature(hf_hub_download).parameters else {}
    try:
        with _without_telemetry():
            return Path(hf_hub_download(repository, file, repo_type=place["type"] or "model", revision=revision, **bar))
    except errors.LocalEntryNotFoundError:
        cause = "the hub can't be reached or refused it, and the file is not in the local cache"
    except errors.GatedRepoError:
        cause = "the repository is gated. Accept its terms on the hub, and set HF_TOKEN"
    except errors.RepositoryNotFoundError:
        cause = "there is no such repository, or it is private and HF_TOKEN is not set"
    except errors.RevisionNotFoundError:
        cause = f"there is no revision {revision!r}"
    except errors.EntryNotFoundError:
        cause = "the repository has no such file"
    except Exception as error:
        cause = summarise(error).rstrip(".")
    raise PerflabError(f"Can't download {file!r} from {repository!r}: {cause}.")
