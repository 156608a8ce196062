"""Downloads from the Hugging Face hub, into its usual cache."""

import contextlib
import inspect
import io
import posixpath
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from tqdm import tqdm

from perflab.core.errors import PerflabError, missing_extra, summarise
from perflab.core.progress import Progress
from perflab.engines.registry import own_engine
from perflab.graph.files import external_files, may_have_external_weights, read_outline

_ADDRESS = re.compile(
    r"(?:(?P<type>model|dataset|space|kernel)s/)?+(?!buckets/)(?P<repository>[^/@]+/[^/@]+)"
    r"(?:@(?P<revision>(?>refs/pr/\d+|refs/convert/[\w.-]+|[^/]+)))?/(?P<file>[^/]+(?:/[^/]+)*)"
)


def download(address: str, progress: Progress) -> Path:
    """Fetch `[TYPE/]OWNER/REPO[@REVISION]/FILE` and the files that hold its weights."""
    try:
        import huggingface_hub  # noqa: F401
    except ImportError:
        raise missing_extra("An hf:// address", "hub") from None
    if not (place := _ADDRESS.fullmatch(address)):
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


def _fetch(place: re.Match[str], file: str, progress: Progress) -> Path:
    from huggingface_hub import constants, errors, hf_hub_download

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
    telemetry_was_off, constants.HF_HUB_DISABLE_TELEMETRY = constants.HF_HUB_DISABLE_TELEMETRY, True
    try:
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
    finally:
        constants.HF_HUB_DISABLE_TELEMETRY = telemetry_was_off
    raise PerflabError(f"Can't download {file!r} from {repository!r}: {cause}.")
