"""How ledgers are laid out in a partition's hash: by extendible hashing on the fingerprint.

An event can only be on one page of its learner's ledger, so finding a duplicate and adding an entry
each touch one page, however long the ledger is. A learner has these fields:

- `<page>:<learner>`: the entries whose fingerprints end in the bits of that number, by course and
  then by seq. All begin on page 0. A page that outgrows its capacity is split by the next bit.
- `pages:<learner>`: a bit for each page that exists. It is absent while there is only page 0.
- `details <identity>:<learner>`: in JSON, the `Details` of an entry that has some.

The fields depend only on which entries there are, and not on the batches that brought them.
"""

from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter

import numpy as np
import orjson

from kst_core.compiled.jit import Indexes, Rows
from kst_core.state.ledger import DETAILED, ENTRY, FINGERPRINT_BYTES, IDENTITY_BYTES, Entries

_SIZE = ENTRY.itemsize
_CAPACITY = 32 * _SIZE
_DEEPEST = 16  # bits. Past two million entries, or with ids chosen to collide, pages just grow
_COURSE = slice(FINGERPRINT_BYTES, IDENTITY_BYTES)
_LAST_COURSE = slice(FINGERPRINT_BYTES - _SIZE, IDENTITY_BYTES - _SIZE)


def directory_field(learner_id: str) -> str:
    return f"pages:{learner_id}"


def details_field(identity: bytes, learner_id: str) -> str:
    return f"details {identity.hex()}:{learner_id}"


def in_order_of_arrival(pages: bytes) -> Rows:
    """The entries of some of one learner's pages."""
    rows = np.frombuffer(pages, ENTRY)
    return rows.take(np.lexsort((rows["seq"], rows["course"])))


def joined_pages(pages: Sequence[tuple[str, bytes]]) -> tuple[Rows, Indexes]:
    """The entries of pages from `Store.scan_ledgers`, and the row at which each page ends."""
    rows = np.frombuffer(b"".join(page for _, page in pages), ENTRY)
    return rows, np.cumsum([len(page) // _SIZE for _, page in pages])


def detailed_identities(rows: Rows) -> list[bytes]:
    return [row.tobytes()[:IDENTITY_BYTES] for row in rows[rows["flags"] & DETAILED != 0]]


def with_details(rows: Rows, stored: Iterable[bytes | None]) -> Entries:
    """`stored` has the field of each of the `detailed_identities`."""
    found = zip(detailed_identities(rows), stored, strict=True)
    return Entries(rows, {identity: orjson.loads(text or b"{}") for identity, text in found})


def page_owner(field: bytes) -> str | None:
    """The learner whose page this field is, or None for any other field."""
    kind, _, learner_id = field.partition(b":")
    return learner_id.decode() if kind.isdigit() else None


def courses_with(fingerprint: bytes, entries: bytes, size: int = _SIZE) -> tuple[int, ...]:
    """The numbers of the courses in which these entries, of `size` bytes each, have an event."""
    wanted, found, at = fingerprint[:FINGERPRINT_BYTES], [], -1
    while (at := entries.find(wanted, at + 1)) >= 0:
        if at % size == 0:
            found.append(int.from_bytes(entries[at : at + size][_COURSE], "little"))
    return tuple(found)


class Pages:
    """The pages that some events fall on, and the changes that are made to them.

    Attributes:
        fields: the pages to read, and to hand to `load`.
    """

    def __init__(
        self,
        learner_ids: Sequence[str],
        fingerprints: Sequence[bytes],
        directories: Mapping[str, bytes | None],
    ) -> None:
        self._directories = {
            learner_id: int.from_bytes(bits, "little")
            for learner_id, bits in directories.items()
            if bits
        }
        self._events, self._events_fields = fingerprints, self._fields(learner_ids, fingerprints)
        self.fields = list(dict.fromkeys(self._events_fields))
        self._pages: dict[str, bytes] = {}
        self._changed: dict[str, bytes] = {}
        self._details: dict[str, bytes] = {}

    def load(self, fields: Iterable[str], pages: Iterable[bytes | None]) -> None:
        self._pages |= {field: page or b"" for field, page in zip(fields, pages, strict=True)}

    def all_fields(self, learner_id: str) -> list[str]:
        """The fields of all the pages of a learner's ledger."""
        directory = self._directories.get(learner_id, 1)
        return [f"{n}:{learner_id}" for n in range(directory.bit_length()) if directory >> n & 1]

    def seen(self) -> dict[bytes, tuple[int, ...]]:
        """For each of the events that was applied before, the courses in which it was."""
        pages = self._pages
        return {
            event: courses_with(event, pages[field])
            for event, field in zip(self._events, self._events_fields, strict=True)
            if event[:FINGERPRINT_BYTES] in pages[field]
        }

    def add(self, learner_ids: Sequence[str], entries: Entries) -> None:
        """File entries on pages that have been loaded. Each learner's must come in order of seq."""
        pages, changed, packed = self._pages, self._changed, _each(entries.rows.tobytes())
        for field, entry in zip(self._fields(learner_ids, packed), packed, strict=True):
            page = pages[field]
            if page[_LAST_COURSE] > entry[_COURSE]:
                page = b"".join(_by_course(page + entry))
            else:
                page += entry
            pages[field] = changed[field] = page
        for n, identity in entries.detailed():
            details = orjson.dumps(entries.details[identity], option=orjson.OPT_SORT_KEYS)
            self._details[details_field(identity, learner_ids[n])] = details

    def changes(self) -> dict[str, bytes]:
        """The fields to write."""
        changes = self._changed | self._details
        for field in [field for field, page in self._changed.items() if len(page) > _CAPACITY]:
            page, _, learner_id = field.partition(":")
            directory = self._directories.get(learner_id, 1)
            parts = _split(int(page), _depth(directory, int(page)), _each(changes[field]))
            self._directories[learner_id] = directory = directory | sum(1 << n for n in parts)
            changes |= _as_fields(learner_id, directory, parts)
        return changes

    def _fields(self, learner_ids: Sequence[str], fingerprints: Sequence[bytes]) -> list[str]:
        split = self._directories
        return [
            f"{_page(split[who], event)}:{who}" if who in split else f"0:{who}"
            for who, event in zip(learner_ids, fingerprints, strict=True)
        ]


def lay_out(learner_id: str, rows: Rows) -> dict[str, bytes]:
    """The fields of a whole ledger that has no details. Its entries come in order of seq."""
    parts = _split(0, 0, _by_course(rows.tobytes()))
    return _as_fields(learner_id, sum(1 << n for n in parts), parts)


def _as_fields(learner_id: str, directory: int, pages: dict[int, bytes]) -> dict[str, bytes]:
    fields = {f"{number}:{learner_id}": page for number, page in pages.items()}
    if directory > 1:
        size = (directory.bit_length() + 7) // 8
        fields[directory_field(learner_id)] = directory.to_bytes(size, "little")
    return fields


def _by_course(entries: bytes) -> list[bytes]:
    return sorted(_each(entries), key=itemgetter(_COURSE))


def _page(directory: int, fingerprint: bytes) -> int:
    """The longest ending of the fingerprint that is the number of a page."""
    span = 1 << (directory.bit_length() - 1).bit_length()
    page = (fingerprint[0] | fingerprint[1] << 8) % span
    while page and not directory >> page & 1:
        page ^= 1 << page.bit_length() - 1
    return page


def _depth(directory: int, page: int) -> int:
    """How many of the fingerprints' last bits a page's entries have in common."""
    depth = page.bit_length()
    while directory >> page + (1 << depth) & 1:
        depth += 1
    return depth


def _split(page: int, depth: int, entries: list[bytes]) -> dict[int, bytes]:
    """The pages that these entries need, by number."""
    if len(entries) * _SIZE <= _CAPACITY or depth == _DEEPEST:
        return {page: b"".join(entries)}
    byte, bit = depth // 8, 1 << depth % 8
    staying = _split(page, depth + 1, [entry for entry in entries if not entry[byte] & bit])
    moving = _split(page + (1 << depth), depth + 1, [e for e in entries if e[byte] & bit])
    return staying | moving


def _each(entries: bytes) -> list[bytes]:
    return [entries[at : at + _SIZE] for at in range(0, len(entries), _SIZE)]
