"""Delete objects from a bucket for good, whether or not it keeps versions."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from botocore.exceptions import ClientError

from corpusmill.errors import TRANSIENT_STATUSES
from corpusmill.store.base import ObjectVersion, Refusal, Refusals
from corpusmill.store.s3_client import status_of

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

DELETES_AT_ONCE = 1000
"""The most that one DeleteObjects takes."""
ONLY_MARKED = "the bucket is versioned, and its versions cannot be listed"
_TRANSIENT_CODES = ("InternalError", "ServiceUnavailable", "SlowDown")
_ABSENT_CODES = ("NoSuchKey", "NoSuchVersion")

_Target = tuple[str, str | None]
"""A key, and the version to delete, if any."""


class _Outcome(NamedTuple):
    errors: dict[_Target, str]
    marked: set[str]
    """The keys whose deletion involved a delete marker."""


class Eraser:
    """Erases one set of object versions, and collects what the bucket refuses."""

    def __init__(self, client: "S3Client", bucket: str, prefix: str) -> None:
        self._client = client
        self._bucket = bucket
        self._prefix = prefix
        self._refusals: Refusals = {}

    def erase(self, versions: Sequence[ObjectVersion]) -> Refusals:
        """Delete from the oldest to the newest, since deleting the newest uncovers the one below.

        Where a version has to stay, its key gets or keeps a delete marker, and so reads as deleted.
        """
        old = [version for version in versions if not version.live and not version.is_marker]
        live = [version for version in versions if version.live]
        markers = [version for version in versions if version.is_marker]

        self._delete(old)
        stuck = self._stuck_keys()
        covering = [version for version in live if version.key in stuck]
        self._delete(self._hide(covering))

        uncovered = [version for version in live if version.key not in stuck]
        self._delete(uncovered)
        self._hide([version for version in uncovered if version.id and version in self._refusals])

        stuck = self._stuck_keys()
        self._delete([marker for marker in markers if marker.key not in stuck])
        return self._refusals

    def _stuck_keys(self) -> set[str]:
        return {version.key for version in self._refusals}

    def _delete(self, versions: Sequence[ObjectVersion]) -> None:
        errors, marked = self._request([(version.key, version.id) for version in versions])
        for version in versions:
            if reason := errors.get((version.key, version.id)):
                # Nothing hides an object of a bucket without versions.
                self._refusals[version] = Refusal(reason, readable=version.id is None)
            elif version.id is None and version.key in marked:
                self._refusals[version] = Refusal(ONLY_MARKED, readable=False)

    def _hide(self, versions: Sequence[ObjectVersion]) -> list[ObjectVersion]:
        """Put a delete marker on top of each live version. Returns those that are now hidden."""
        errors, _ = self._request([(version.key, None) for version in versions])
        for version in versions:
            if reason := errors.get((version.key, None)):
                self._refusals[version] = Refusal(reason, readable=True)
        return [version for version in versions if (version.key, None) not in errors]

    def _request(self, targets: list[_Target]) -> _Outcome:
        outcome = _Outcome({}, set())
        for start in range(0, len(targets), DELETES_AT_ONCE):
            batch = targets[start : start + DELETES_AT_ONCE]
            for target in self._request_batch(batch, outcome):
                self._request_one(target, outcome)
        return outcome

    def _request_batch(self, batch: list[_Target], outcome: _Outcome) -> list[_Target]:
        """Make one DeleteObjects. Returns the targets that are worth another try on their own."""
        objects = [self._identifier(*target) for target in batch]
        try:
            reply = self._client.delete_objects(Bucket=self._bucket, Delete={"Objects": objects})
        except ClientError as error:
            if status_of(error) in TRANSIENT_STATUSES:
                raise
            # Some servers lack the call, and older ones refuse the checksum that boto3 sends.
            return batch
        for deleted in reply.get("Deleted", []):
            if deleted.get("DeleteMarker"):
                outcome.marked.add(deleted["Key"].removeprefix(self._prefix))
        # S3 answers 200 even if it has deleted nothing.
        errors = {
            (error["Key"].removeprefix(self._prefix), error.get("VersionId") or None): error
            for error in reply.get("Errors", [])
        }
        again = []
        for key, version_id in batch:
            # An error need not name the version, and then counts for all of the key's.
            failure = errors.get((key, version_id)) or errors.get((key, None))
            if failure and failure["Code"] in _TRANSIENT_CODES:
                again.append((key, version_id))
            elif failure and failure["Code"] not in _ABSENT_CODES:
                outcome.errors[key, version_id] = _reason(failure)
        return again

    def _request_one(self, target: _Target, outcome: _Outcome) -> None:
        try:
            reply = self._client.delete_object(Bucket=self._bucket, **self._identifier(*target))
        except ClientError as error:
            if status_of(error) in TRANSIENT_STATUSES:
                raise
            if error.response["Error"].get("Code") not in _ABSENT_CODES:
                outcome.errors[target] = _reason(error.response["Error"])
            return
        if reply.get("DeleteMarker"):
            outcome.marked.add(target[0])

    def _identifier(self, key: str, version_id: str | None) -> Any:
        if version_id is None:
            return {"Key": self._prefix + key}
        return {"Key": self._prefix + key, "VersionId": version_id}


def _reason(error: Mapping[str, object]) -> str:
    message = str(error.get("Message", "")).rstrip(".")
    return f"{message} ({error.get('Code')})".strip()
