"""A checksum at the end of a file, so that damage is found before any parser meets it.

HDF5 and ZIP readers ignore what follows their own content.
"""

import hashlib

MARK = b"\nbayes-damdp sha256 "
LENGTH = len(MARK) + hashlib.sha256().digest_size


def sealed(content: bytes | memoryview) -> bytes:
    """Return the content with its checksum after it."""
    return b"".join([content, MARK, hashlib.sha256(content).digest()])


def has_seal(content: bytes) -> bool:
    return content[-LENGTH:].startswith(MARK)


def is_intact(content: bytes) -> bool:
    """Return whether the content is exactly as `sealed` returned it."""
    return content[-LENGTH:] == MARK + hashlib.sha256(memoryview(content)[:-LENGTH]).digest()
