"""Files on their way between the driver's store and a worker's, by digest."""

from collections.abc import Container, Iterator

from evalcore.errors import SkilltrialError
from evalcore.records.trial import TrialSpec
from evalcore.store.blobs import Blobs
from evalcore.store.evidence import StoredEvidence

BlobBundle = dict[str, bytes]

_BUNDLE_BYTES = 8 * 2**20


def inputs_of(spec: TrialSpec) -> dict[str, bool]:
    """The digests that a specification names, and whether each is a tree's."""
    trees = (spec.task.fixture, spec.task.files, *(skill.tree for skill in spec.skills))
    diff = spec.task.git.diff
    return ({diff: False} if diff else {}) | dict.fromkeys(filter(None, trees), True)


def pack_input(digest: str, blobs: Blobs, *, is_tree: bool) -> BlobBundle:
    nodes = blobs.get_tree(digest).values() if is_tree else ()
    files = (node.content for node in nodes if node.kind == "file" and node.content)
    return {each: blobs.get(each) for each in (digest, *files)}


def pack_evidence(evidence: StoredEvidence, known: Container[str]) -> Iterator[BlobBundle]:
    """All of its blobs that the other side lacks, a few megabytes at a time."""
    bundle: BlobBundle = {}
    size = 0
    for digest in dict.fromkeys(evidence.digests()):
        if digest not in known:
            bundle[digest] = evidence.blobs.get(digest)
            size += len(bundle[digest])
        if size >= _BUNDLE_BYTES:
            yield bundle
            bundle, size = {}, 0
    yield bundle


def unpack(bundle: BlobBundle, blobs: Blobs) -> None:
    for digest, content in bundle.items():
        if blobs.put(content) != digest:
            raise SkilltrialError(f"The file {digest[:12]} does not match its digest. Check the machines' disks.")
