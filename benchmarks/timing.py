"""What the benchmarks share: contenders take turns in one process, and each is compared within the same turn."""

import json
import random
import statistics
import tempfile
import time
from collections import Counter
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


def take_turns(contenders, turns, slices=1):
    """For each name, its rate in each turn. A contender returns how much work it did.

    A turn is several slices, between which the contenders alternate in a random order, so a slow spell of the
    machine falls on all of them alike.
    """
    rates, order = {name: [] for name in contenders}, random.Random(0)
    for _ in range(turns):
        done, taken = Counter(), Counter()
        for _ in range(slices):
            for name in order.sample(list(contenders), len(contenders)):
                began = time.perf_counter()
                done[name] += contenders[name]()
                taken[name] += time.perf_counter() - began
        for name in contenders:
            rates[name].append(done[name] / taken[name])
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
