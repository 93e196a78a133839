"""A report's HTML page. It is self-contained, and its size does not grow with the runs."""

import base64
from collections.abc import Iterable, Sequence
from html import escape

from sat2stat.bench.scores import COLUMNS, FAMILY_COLUMNS, Scores

TITLE = "<title>Stationarity testers compared</title>"
_SHOWN_ROWS = 500
_UNSCROLLED_ROWS = 20
_CAPTIONS = {
    "cactus": ("Cactus plot", "Correct answers, sorted by time. The grey dashes are the limit."),
    "scatter": (
        "Pairwise times",
        "Each point is an instance that both testers ran. Below the diagonal, the tester on the "
        "vertical axis was faster. Points beyond a dashed line were not solved by that tester.",
    ),
    "scaling": ("Time against size", "Medians; an unsolved run counts as twice the limit."),
}
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem;
       color: #1b1b1b; background: #fff }
div { overflow: auto; margin: 1rem 0 } div.long { max-height: 36rem; border: 1px solid #ddd }
table { border-collapse: collapse; width: 100% }
th, td { padding: .25rem .4rem; font-size: .9rem; border-bottom: 1px solid #ddd; text-align: left }
td { overflow-wrap: anywhere; min-width: 9rem } td.number { min-width: 0; white-space: nowrap }
th { position: sticky; top: 0; background: #f3f3f3 } img { max-width: 100% }
.number { text-align: right; font-variant-numeric: tabular-nums }
.caveat { background: #fff3cd; border-left: 4px solid #c77700; padding: .5rem .8rem }
.wrong { color: #b00020 }
"""


def page(scores: Scores, pictures: dict[str, bytes], most_panels: int) -> str:
    wrong = scores.wrong
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"{TITLE}<style>{_STYLE}</style>",
        "<h1>Stationarity testers compared</h1>",
        f"<p>{len(scores.testers)} testers on {scores.instances} instances, with a time limit of "
        f"{scores.timeout:g} s.</p>",
        *(f'<p class="caveat">{escape(note)}</p>' for note in scores.caveats),
    ]
    if wrong:
        rows = [(r.tester, r.label, r.family, r.instance, r.verdict, r.detail) for r in wrong]
        header = ("tester", "instance", "family", "name in the suite", "it said", "but")
        parts += [
            f'<h2 class="wrong">Wrong answers: {len(wrong)}</h2>',
            _table(header, rows, "runs.csv"),
        ]
    else:
        parts.append("<h2>No wrong answer</h2>")
    cpu = {name: "unknown" if s is None else f"{s:.2f} s" for name, s in scores.cpu_seconds.items()}
    versions = [(name, version, cpu[name]) for name, version in scores.versions.items()]
    parts += [
        "<h2>Scores</h2>",
        _table(COLUMNS, scores.table, "summary.csv"),
        "<p>PAR-2 is the mean time in seconds, with anything but a correct answer counted as twice "
        "the limit. Testers with wrong answers are listed first. For a paper, see table.tex and "
        "families.tex.</p>",
        "<h2>By family</h2>",
        _table(FAMILY_COLUMNS, scores.by_family, "families.csv"),
        "<h2>Versions and machines</h2>",
        _table(("tester", "version", "total CPU time"), versions, "summary.csv"),
        _table(("machine",), [(machine,) for machine in scores.machines], "runs.csv"),
    ]
    for name, picture in pictures.items():
        title, caption = _CAPTIONS[name]
        if name != "cactus":
            caption += f" Up to {most_panels} are shown; the folder figures has a PDF of every one."
        source = "data:image/png;base64," + base64.b64encode(picture).decode()
        parts.append(f'<h2>{title}</h2><p>{caption}</p><img alt="{title}" src="{source}">')
    return "\n".join([*parts, "</html>\n"])


def _table(header: Sequence[str], rows: Sequence[Sequence[object]], whole: str) -> str:
    kinds = ["" if isinstance(value, str) else ' class="number"' for value in rows[0]]

    def line(tag: str, cells: Iterable[object]) -> str:
        texts = (f"{cell:.3f}" if isinstance(cell, float) else escape(str(cell)) for cell in cells)
        return (
            "<tr>"
            + "".join(f"<{tag}{k}>{t}</{tag}>" for k, t in zip(kinds, texts, strict=True))
            + "</tr>"
        )

    body = "".join(line("td", row) for row in rows[:_SHOWN_ROWS])
    rest = f"<p>{whole} lists the rest.</p>" if len(rows) > _SHOWN_ROWS else ""
    start = "<div>"
    if len(rows) > _UNSCROLLED_ROWS:
        start = f'<p>{len(rows)} rows; scroll the table for more.</p><div class="long">'
    return f"{start}<table>{line('th', header)}{body}</table></div>{rest}"
