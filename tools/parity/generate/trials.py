"""Draws the objects to send: each a seed with no, one or two fields changed."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from random import Random

from tools.parity.generate.seeds import MINIMAL, Seed
from tools.parity.generate.sites import Change, Site, dotted, every_site, own_sites, put
from tools.parity.generate.values import Values
from tools.parity.trees import Json

SHARE_OF_PAIRS = 0.15


@dataclass(frozen=True)
class Trial:
    seed: Seed
    edits: tuple[tuple[Site, Json], ...] = ()

    @property
    def changes(self) -> list[Change]:
        parents = [change for site, _ in self.edits for change in site.parents]
        return [*parents, *((site.route, value) for site, value in self.edits)]

    @property
    def operations(self) -> list[str]:
        # /status drops the rest of the object whole, so a change deep in there would show nothing new.
        shows = not self.edits or any(site.route[0] == "status" or len(site.route) <= 3 for site, _ in self.edits)
        return [operation for operation in self.seed.operations if operation != "status" or shows]

    def applied_to(self, base: Json) -> Json:
        for route, value in self.changes:
            base = put(base, route, value)
        return base


def find_sites(seeds: Sequence[Seed], values: Values, fields: str) -> list[Site]:
    minimal = {seed.alias: seed.object for seed in seeds if seed.name == MINIMAL}
    sites: list[Site] = []
    for seed in seeds:
        root = Site(seed, seed.shape, seed.object)
        sites += every_site(root, values) if seed.name == MINIMAL else own_sites(root, minimal[seed.alias])
    return [site for site in sites if not fields or re.search(fields, dotted(site.route))]


def every_single(sites: Sequence[Site], values: Values) -> Iterator[Trial]:
    return (Trial(site.seed, ((site, value),)) for site in sites for value in site.candidates(values))


def at_random(sites: Sequence[Site], values: Values, rng: Random) -> Iterator[Trial]:
    """Endless trials, in which no single change comes twice."""
    # A probe's port can be reached in hundreds of ways, and a Job's completions in a few: even that out.
    ways = Counter(site.label for site in sites)
    weights = list(accumulate(ways[site.label] ** -0.8 for site in sites))
    below: dict[tuple, list[Site]] = defaultdict(list)
    for site in sites:
        for length in range(len(site.route)):
            below[site.seed, site.route[:length]].append(site)
    untried: dict[Site, list[Json]] = {}
    while sites:
        [site] = rng.choices(sites, cum_weights=weights)
        if rng.random() < SHARE_OF_PAIRS:
            # Rules that tie two fields together mostly tie near ones.
            ancestor = site.route[: -1 if rng.random() < 0.6 else rng.randrange(len(site.route))]
            pair = site, rng.choice(below[site.seed, ancestor])
            yield Trial(site.seed, tuple((each, rng.choice(each.candidates(values))) for each in pair))
            continue
        if site not in untried:
            untried[site] = site.candidates(values)
            rng.shuffle(untried[site])
        if untried[site]:
            yield Trial(site.seed, ((site, untried[site].pop()),))
