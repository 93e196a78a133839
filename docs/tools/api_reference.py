"""Write docs/api.md from the public docstrings: `python docs/tools/api_reference.py`.

Signatures leave out annotations, which each version of Python prints in its own way; the
docstrings give the types. Examples are fenced as `pycon`, which the tests of the manual skip, since
they run where they are written.
"""

import enum
import functools
import inspect
import re
import textwrap
from pathlib import Path

import sat2stat

PAGE = Path(__file__).parents[1] / "api.md"
WIDTH = 96
INTRODUCTION = """\
<!-- Written by docs/tools/api_reference.py. Edit the docstrings, and run it again. -->

# API reference

What does each public name take and return? This page holds its docstring; of a method it gives the
summary, and `help` has the rest. To learn a job, start from [the manual](../README.md#manual).
The examples take the name that they describe as imported, as by `from sat2stat import test`.
"""


def _all_of(module):
    return " ".join(f"{module}.{name}" for name in getattr(sat2stat, module).__all__)


JOBS = {
    "Write a function": "variables maximum minimum relu Expression show",
    "Test a point": "test snap Result Verdict Notion subdifferential",
    "Reduce and validate": (
        "read_dimacs write_dimacs Cnf reduce Instance validate Validation Reduction "
        "Source GraphSource Decision hunt Hunt"
    ),
    "Generate and benchmark": "generate run_campaign write_report export",
    "Judge a solver's answer": (
        "certify NearResult NearWitness save_function load_function StoredFunction"
    ),
    "Certify a network": "certify_network NetworkResult Network StoppingRule Witness DeepWitness",
    "Check and share a proof": (
        "check_certificate Check Certificate save_certificate load_certificate explain "
        "write_referee_folder"
    ),
    "Problems and their files": (
        "load_problem save_problem Problem Graph Program AbsLinear AbsNormal MaxMin Plt Nnt "
        "TwoLayer"
    ),
    "The paper's algorithms": _all_of("paper"),
    "The convex relaxation": "ConvexTwoLayerClassifier " + _all_of("convex"),
    "Errors": "Sat2StatError InputError",
}


def _escaped(text):
    """Prose in which Markdown finds no emphasis, tag or link. Code spans stay as they are."""
    parts = re.split(r"(`[^`]*`)", text)
    parts[::2] = [re.sub(r"(\*|<(?=\w)|(?<=\])\(|\b_)", r"\\\1", part) for part in parts[::2]]
    return "".join(parts)


def _prose(text):
    blocks = []
    for paragraph in re.split(r"\n\n+", text.strip("\n")):
        if paragraph.startswith(">>>"):
            blocks.append(f"```pycon\n{paragraph}\n```")
        elif paragraph.startswith(" "):
            blocks.append(f"```text\n{textwrap.dedent(paragraph)}\n```")
        else:
            blocks.append(_escaped(paragraph))
    return "\n\n".join(blocks).replace("\n```\n\n```pycon\n>>>", "\n>>>")


def _entries(text):
    """A NumPy-style list, in which `name : type` stands above an indented description."""
    items = []
    for head, body in re.findall(r"^(\S.*)((?:\n+ .*)*)", text, re.MULTILINE):
        name, _, kind = head.partition(" : ")
        item = f"- `{name}`" + (f" ({_escaped(kind)})" if kind else "")
        items.append(item + (f": {_escaped(' '.join(body.split()))}" if body else ""))
    return "\n".join(items)


def _described(docstring):
    summary, *rest = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(docstring), flags=re.M)
    blocks = [_prose(summary)]
    for title, text in zip(rest[::2], rest[1::2], strict=True):
        listed = title in ("Parameters", "Attributes", "Returns", "Raises", "Warns")
        blocks += [f"**{title}**", _entries(text) if listed else _prose(text)]
    return blocks


class _Shown(str):
    """Text that a signature prints without quotes."""

    def __repr__(self):
        return str(self)


def _default(value):
    if value is inspect.Parameter.empty:
        return value
    if isinstance(value, enum.Enum):
        return value.value
    return value if value is None or isinstance(value, int | float | str | tuple) else _Shown("...")


def _call(name, function):
    parameters = [
        p.replace(annotation=p.empty, default=_default(p.default))
        for p in inspect.signature(function).parameters.values()
        if p.name != "self"
    ]
    return f"{name}{inspect.Signature(parameters)}"


def _members(kind):
    """A line for each method and property that the class itself defines and describes."""
    for name, member in vars(kind).items():
        if name.startswith("_"):
            continue
        if isinstance(member, property | functools.cached_property):
            head = name
        elif inspect.isfunction(member) or isinstance(member, classmethod | staticmethod):
            head = _call(name, getattr(kind, name))
        else:
            continue
        if member.__doc__:
            summary = _described(member.__doc__)[0]
            yield f"- `{head}`: {' '.join(summary.split())}"


def _value(name):
    return functools.reduce(getattr, name.split("."), sat2stat)


def _title(name):
    """Anchors ignore case, so the word "class" is what tells `Hunt` from `hunt`."""
    return f"class {name}" if inspect.isclass(_value(name)) else name


def _anchor(name):
    return _title(name).replace(".", "").replace(" ", "-").lower()


def _section(name):
    value, blocks = _value(name), [f"### `{_title(name)}`"]
    # A class without parameters is one that users receive, and do not construct.
    if not inspect.isclass(value) or re.search(r"Parameters\n *---", value.__doc__):
        call = textwrap.fill(_call(f"sat2stat.{name}", value), WIDTH, subsequent_indent="    ")
        blocks.append(f"```text\n{call}\n```")
    blocks += _described(value.__doc__)
    if inspect.isclass(value) and (members := list(_members(value))):
        blocks += ["**Methods and properties**", "\n".join(members)]
    return blocks


def reference():
    rows, blocks = ["| Job | Names |", "|---|---|"], []
    for job, names in JOBS.items():
        links = (f"[`{name}`](#{_anchor(name)})" for name in names.split())
        rows.append(f"| {job} | {', '.join(links)} |")
        blocks += [f"## {job}", *(block for name in names.split() for block in _section(name))]
    return "\n\n".join([INTRODUCTION.rstrip(), "\n".join(rows), *blocks]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
