"""Reads a page of metrics as strictly as Prometheus does."""

import re

_LABEL = r'(\w+)="((?:[^"\\\n]|\\[\\"n])*)"'
_SAMPLE = re.compile(rf"(?P<name>\w+)(?:{{(?P<labels>{_LABEL}(?:,{_LABEL})*)}})? (?P<value>\S+)(?: \d+)?")


class Page:
    def __init__(self, text):
        self.samples, self.types = {}, {}
        for line in text.removesuffix("\n").split("\n") if text else ():
            if line.startswith("# TYPE"):
                _, _, name, kind = line.split()
                assert name not in self.types, line
                self.types[name] = kind
            elif not line.startswith("# HELP"):
                found = _SAMPLE.fullmatch(line)
                assert found, line
                assert re.fullmatch(rf"{[*self.types][-1]}(_bucket|_sum|_count)?", found["name"]), line
                key = found["name"], frozenset(re.findall(_LABEL, found["labels"] or ""))
                assert key not in self.samples, line
                self.samples[key] = float(found["value"])

    def value(self, metric, **labels):
        """The sum of the samples that have these labels. Without any, it raises LookupError."""
        found = [value for (name, own), value in self.samples.items() if name == metric and labels.items() <= own]
        if not found:
            raise LookupError(f"no {metric} has {labels}")
        return sum(found)
