"""docs/api.md holds every public name, as its docstring stands today."""

import sat2stat
from docs.tools.api_reference import JOBS, PAGE, reference


def test_every_public_name_stands_under_one_job():
    listed = [name for names in JOBS.values() for name in names.split() if "." not in name]
    assert sorted([*listed, "convex", "paper"]) == sorted(sat2stat.__all__)


def test_the_page_is_up_to_date():
    current = PAGE.read_text(encoding="utf-8") == reference()
    assert current, "run `python docs/tools/api_reference.py`"
