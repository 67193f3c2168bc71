"""Draws ratios as a bar chart in SVG, on a logarithmic scale."""

import math
from html import escape

_LEFT, _TOP, _DECADE, _BAR, _GAP = 330, 40, 170, 11, 8
_COLOURS = ("#1f6fb2", "#e08a1e")
_TICKS = (1, 2, 5, 10, 20, 50, 100)


def _x(ratio):
    return round(_LEFT + _DECADE * math.log10(ratio))


def _text(x, y, words, anchor="start", fill="#222"):
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{fill}">{escape(words)}</text>'


def svg(rivals, rows):
    """Each row has a title, and then a ratio for each of the rivals."""
    step = _BAR * len(rivals) + _GAP
    bottom = _TOP + step * len(rows)
    parts = ['<rect width="100%" height="100%" fill="white"/>']
    parts.append(_text(_LEFT - 10, 20, "Upstream's cost over wherry's, against", "end"))
    for index, rival in enumerate(rivals):
        parts.append(_text(_LEFT + 90 * index, 20, f"■ {rival}", fill=_COLOURS[index]))
    for tick in _TICKS:
        parts.append(f'<path d="M{_x(tick)} {_TOP - 6}V{bottom}" stroke="#ddd"/>')
        parts.append(_text(_x(tick), bottom + 14, f"{tick}", "middle"))
    for number, (title, *ratios) in enumerate(rows):
        top = _TOP + step * number
        parts.append(_text(_LEFT - 30, top + step // 2, title.replace("`", ""), "end"))
        for index, ratio in enumerate(ratios):
            left, right = sorted((_LEFT, _x(ratio)))
            y = top + _BAR * index
            parts.append(f'<path d="M{left} {y}H{right}v{_BAR - 1}H{left}" fill="{_COLOURS[index]}"/>')
            parts.append(_text(right + 4, y + _BAR - 1, f"{ratio:.1f}"))
    size = f'width="{_LEFT + 3 * _DECADE - 60}" height="{bottom + 24}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11">'
    return "\n".join([opening, *parts, "</svg>\n"])
