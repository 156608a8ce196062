"""Taking the kernel's and perflab's own frames and threads out of a recording."""

import functools
import linecache
import sys
from enum import Enum, auto

from perflab.core.notebook import MAGIC_LINE
from perflab.profiling.places import is_model
from perflab.profiling.record import Node, Site, ThreadRecord

AWAITING = Site("<awaiting>")
UNATTRIBUTED = Site("<unattributed>")

_HOSTS = frozenset(
    {"IPython", "ipykernel", "jupyter_client", "comm", "zmq", "traitlets", "prompt_toolkit", "debugpy"}
    | {"pydevd", "_pydevd_bundle"}
)
# What the kernel uses to send a message. The user may use them too.
_HOSTS_TOOLS = ("dateutil", "tornado")
_LAUNCHERS = (("launch", "perflab.profiling.launch"), ("launch_awaitable", "perflab.profiling.launch"))
_COPIER = ("take_note", "perflab.engines.noticing")
# What runs a cell's statements, and what runs asyncio's tasks.
_RUNNERS = (("IPython", "run_code"), ("asyncio", "_run"))
_LEAST_UNSEEN_S = 5e-3


class _State(Enum):
    OUTSIDE = auto()  # The user's code is not on the stack.
    SHOWN = auto()
    HOSTED = auto()  # The user's code has called the kernel: to print, say, or to run a magic.
    MODEL = auto()  # As SHOWN, inside a model. The hooks that its layers pass through are looked past.
    COPYING = auto()  # A hook looks at a model's inputs. What it calls for that is not the user's.


def users_part(thread: ThreadRecord) -> Node | None:
    """The thread's tree with only the user's frames, or None if the thread is the kernel's."""
    if not thread.owner and is_kernels(thread):
        return None
    root = Node(thread.root.site)
    # A loop and a list, since a recursion thousands deep must not need one here.
    work: list[tuple[Node, Site | None, _State, Node]]
    work = [(node, None, _State.OUTSIDE, root) for node in list(thread.root.children.values())]
    while work:
        node, caller, state, place = work.pop()
        state = _next_state(state, node.site, caller, thread.owner)
        if state is _State.SHOWN or (state is _State.MODEL and not is_perflabs(node.site)):
            place = place.child(node.site)
            place.count += node.count
            for spot, seconds in node.spots.items():
                place.add_spot(spot._replace(callee=None) if spot.callee and is_hosts(spot.callee) else spot, seconds)
        if state is not _State.OUTSIDE:
            place.own += node.own
            place.waiting += node.waiting
            place.late += node.late
        elif thread.owner:
            _credit_outside(root, node, caller)
        caller = node.site if node.site.line else caller
        work += [(child, caller, state, place) for child in list(node.children.values())]
    return root


def _next_state(state: _State, site: Site, caller: Site | None, owner: bool) -> _State:
    if state is _State.SHOWN and not (_host_of(site.module) or site.name == "<module>" or site.file[:1] == "<"):
        return state  # As nearly all frames are.
    if site.module == "IPython.core.displayhook":
        return _State.OUTSIDE  # Showing a cell's last value is no part of computing it.
    if state is _State.COPYING or (site[:2] == _COPIER and state is not _State.OUTSIDE):
        return _State.COPYING
    if is_model(site.file) or (state is _State.MODEL and (is_perflabs(site) or not is_hosts(site))):
        return _State.MODEL
    if is_hosts(site) or is_magic_line(site):
        return _State.OUTSIDE if state is _State.OUTSIDE else _State.HOSTED
    if state is _State.SHOWN or site in (UNATTRIBUTED, AWAITING):
        return _State.SHOWN
    if caller is not None and caller[:2] in _LAUNCHERS:
        return _State.SHOWN if site.name != "eval" else state
    if state is _State.HOSTED:
        return state if _is_standard(site) or _package(site) in _HOSTS_TOOLS else _State.SHOWN
    if not owner:
        return state if _package(site) == "threading" or not site.line else _State.SHOWN
    if _is_standard(site) or _package(site) == "tornado":
        return state
    # What the kernel calls for itself, to format a traceback for one, is not the user's.
    started = caller is None or (_package(caller), caller.name) in _RUNNERS
    return _State.SHOWN if started else state


def _credit_outside(root: Node, node: Node, caller: Site | None) -> None:
    """Time with none of the user's code on the stack is the kernel's own, and dropped, with two exceptions."""
    if {node.site.module, caller and caller.module} & {"selectors", "asyncio.windows_events"}:
        root.child(AWAITING).own += node.own
        root.child(AWAITING).waiting += node.waiting
        return
    late = node.late if node.late > _LEAST_UNSEEN_S else 0.0
    if unseen := node.own if node.site[:2] in _LAUNCHERS and not node.count else late:
        # An operator that held the GIL until the user's frame had gone, or a builtin that was passed in.
        lost = root.child(UNATTRIBUTED)
        lost.own += unseen
        lost.waiting += node.waiting * unseen / node.own
        lost.late += node.late


def is_kernels(thread: ThreadRecord) -> bool:
    """A thread is the kernel's if its class or the function that it was given is."""
    if is_hosts(Site("", thread.kind)):
        return True
    nodes = list(thread.root.children.values())
    while nodes:
        node = nodes.pop()
        # Some versions of ipykernel wrap every thread's `run` in `run_closure`.
        if _package(node.site) == "threading" or node.site.name == "run_closure":
            nodes.extend(node.children.values())
        elif is_hosts(node.site):
            return True
    return False


def is_hosts(site: Site) -> bool:
    """Whether the function is the kernel's or perflab's."""
    return bool(_host_of(site.module))


def is_perflabs(site: Site) -> bool:
    return _host_of(site.module) == "perflab"


@functools.lru_cache(maxsize=4096)
def _host_of(module: str) -> str:
    """The extensions' hooks count as perflab. The rest of them doesn't: `convert --profile` starts in a converter."""
    package = module.partition(".")[0]
    is_ours = package == "perflab" or (package.startswith("perflab_") and module.endswith(".calls"))
    return "perflab" if is_ours else package if package in _HOSTS else ""


def is_magic_line(site: Site) -> bool:
    """Whether this is the statement that stands in for `%%perflab`, on the first line of a cell."""
    return site.name == "<module>" and site.line == 1 and linecache.getline(site.file, 1).startswith(MAGIC_LINE)


def _package(site: Site) -> str:
    return site.module.partition(".")[0]


def _is_standard(site: Site) -> bool:
    return not site.line or _package(site) in sys.stdlib_module_names
