"""The forms that names and labels take. Each rule returns what is wrong with a text, or None."""

import re
from collections.abc import Callable

Rule = Callable[[str], str | None]

_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_LABEL_WORD = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]*[A-Za-z0-9])?"


def form(pattern: str, longest: int, description: str) -> Rule:
    matches = re.compile(pattern).fullmatch

    def rule(text: str) -> str | None:
        if len(text) > longest:
            return f"must be no more than {longest} characters"
        return None if matches(text) else f"must be {description}"

    return rule


_ENDS = "starting and ending with a letter or digit"
dns_label = form(_DNS_LABEL, 63, f"an RFC 1123 label: lower-case letters, digits and '-', {_ENDS}")
dns_1035_label = form(
    rf"(?=[a-z]){_DNS_LABEL}",
    63,
    "an RFC 1035 label: lower-case letters, digits and '-', starting with a letter and not ending with '-'",
)
dns_subdomain = form(
    rf"{_DNS_LABEL}(?:\.{_DNS_LABEL})*",
    253,
    f"an RFC 1123 subdomain: lower-case letters, digits, '-' and '.', each part {_ENDS}",
)
label_value = form(rf"(?:{_LABEL_WORD})?", 63, f"empty, or letters, digits, '-', '_' and '.', {_ENDS}")
_unqualified_name = form(_LABEL_WORD, 63, f"letters, digits, '-', '_' and '.', {_ENDS}")


def qualified_name(text: str) -> str | None:
    """Check the key of a label, such as `app` or `example.com/app`."""
    prefix, slash, name = text.rpartition("/")
    if slash and (problem := dns_subdomain(prefix)):
        return f"the part before the '/' {problem}"
    problem = _unqualified_name(name)
    return f"the part after the '/' {problem}" if problem and slash else problem


def path_segment(text: str) -> str | None:
    """Check that a name is safe in a URL, which every object's name must be."""
    if text in (".", ".."):
        return f"may not be '{text}'"
    return "may not contain '/' or '%'" if "/" in text or "%" in text else None


data_key = form(
    r"(?!\.\.|\.\Z)[-._a-zA-Z0-9]+", 253, "letters, digits, '-', '_' and '.', neither '.' nor starting with '..'"
)


def domain_prefixed_path(text: str) -> str | None:
    """Check a path such as `example.com/some/path`."""
    domain, _, path = text.partition("/")
    if not re.fullmatch(r"[A-Za-z0-9/\-._~%!$&'()*+,;=:]+", path):
        return "must be a domain and a URL path, as in example.com/name"
    problem = dns_subdomain(domain)
    return problem and f"the part before the '/' {problem}"


def domain_name(text: str, least_labels: int = 2) -> str | None:
    """Check a fully qualified domain name, which has several labels."""
    labels = text.split(".")
    if len(labels) < least_labels:
        return f"must be a domain with at least {least_labels} parts between dots"
    return dns_subdomain(text) or next(filter(None, map(dns_label, labels)), None)
