"""What the benchmarks share: contenders take turns in one process, and each is compared within the same turn."""

import json
import statistics
import tempfile
import time
from pathlib import Path

import envspec

ROOT = Path(__file__).parent.parent


def load(spec):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "spec.json")).write_text(json.dumps({"version": 1, "name": "benchmark"} | spec))
        return envspec.load(path)


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def take_turns(contenders, turns):
    """For each name, its rate in each turn. A contender returns how much work it did."""
    rates = {name: [] for name in contenders}
    for _ in range(turns):
        for name, work in contenders.items():
            began = time.perf_counter()
            rates[name].append(work() / (time.perf_counter() - began))
    return rates


def ratio(rates, name, reference):
    """The median of the turns' ratios, with their quartiles."""
    each = [a / b for a, b in zip(rates[name], rates[reference], strict=True)]
    return "{1:.2f} ({0:.2f} to {2:.2f})".format(*statistics.quantiles(each, method="inclusive"))


def print_rates(title, rates, reference, notes=None):
    print(f"\n{title}")
    for name, each in rates.items():
        line = (
            f"  {name:22}{statistics.median(each):12,.0f} steps/s   {ratio(rates, name, reference):>24} of {reference}"
        )
        print(line + (notes or {}).get(name, ""), flush=True)
