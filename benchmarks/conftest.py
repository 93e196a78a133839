import pytest

_LINES = []


@pytest.fixture
def report(benchmark, request):
    """Record figures in the benchmark's JSON, and print them when the run ends."""

    def record(**figures):
        benchmark.extra_info.update(figures)
        shown = (f"{k}={v:.3g}" if isinstance(v, float) else f"{k}={v}" for k, v in figures.items())
        _LINES.append(f"{request.node.name}: {' '.join(shown)}")

    return record


def pytest_terminal_summary(terminalreporter):
    if _LINES:
        terminalreporter.section("figures")
        terminalreporter.write("\n".join(_LINES) + "\n")
