"""A path in an S3 bucket, as storage."""

import base64
import hashlib
import mimetypes
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from opwheel.errors import UsageError
from opwheel.net.http import Network
from opwheel.net.s3 import ClientError, make_client, s3_errors, split_address
from opwheel.release.destinations.hosted.storage import SITE_FILE, StoredFile

_LOST_A_RACE = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")


class Bucket:
    is_bucket = True

    def __init__(self, address: str, client: Any = None) -> None:
        if "?" in address:
            raise UsageError("a bucket's address takes no query; write it like s3://BUCKET/PATH")
        self.address = address.rstrip("/")
        self._bucket, self._prefix = split_address(f"{self.address}/")
        with s3_errors(self.address):
            self._client = client or make_client(Network(offline=False).timeout)

    def below(self, folder: str) -> "Bucket":
        return Bucket(f"{self.address}/{folder}", self._client)

    def sizes(self, folder: str) -> dict[str, int]:
        prefix = self._prefix + (folder and f"{folder}/")
        with s3_errors(self.address):
            pages = self._client.get_paginator("list_objects_v2").paginate(Bucket=self._bucket, Prefix=prefix)
            listed = [each for page in pages for each in page.get("Contents", ())]
        return {each["Key"].removeprefix(self._prefix): each["Size"] for each in listed}

    def read(self, path: str) -> StoredFile | None:
        with s3_errors(self.address), suppress(self._client.exceptions.NoSuchKey):
            found = self._client.get_object(Bucket=self._bucket, Key=self._prefix + path)
            with closing(found["Body"]) as body:
                SITE_FILE.enforce(found["ContentLength"], f"{self.address}/{path}")
                return StoredFile(body.read(), found["ETag"])
        return None

    def sha256(self, path: str) -> str | None:
        """Return the hash that the server kept from `upload`. A file that came in another way is downloaded."""
        with s3_errors(self.address):
            head = self._head(path)
            if not head:
                return None
            kept = head.get("ChecksumSHA256")
            if kept and "-" not in kept:  # with one, it is a hash of the hashes of parts
                return base64.b64decode(kept).hex()
            digest = hashlib.sha256()
            found = self._client.get_object(Bucket=self._bucket, Key=self._prefix + path)
            for chunk in found["Body"].iter_chunks(1 << 20):
                digest.update(chunk)
            return digest.hexdigest()

    def modified(self, path: str) -> datetime | None:
        with s3_errors(self.address):
            return self._head(path).get("LastModified")

    def obstacle(self, path: str) -> None:
        """Nothing can be in a file's way, since keys are independent of one another."""

    def write_if(self, path: str, content: bytes, seen: StoredFile | None) -> bool:
        condition = {"IfMatch": seen.etag} if seen else {"IfNoneMatch": "*"}
        with s3_errors(self.address):
            try:
                self._put(path, content, CacheControl="no-cache", **condition)
            except ClientError as error:
                if error.response["Error"]["Code"] not in _LOST_A_RACE:
                    raise
                return False
        return True

    def upload(self, path: str, file: Path, sha256: str) -> None:
        """Upload in one request, which the server checks against the hash, so a broken upload leaves nothing."""
        with s3_errors(self.address), file.open("rb") as content:
            self._put(path, content, ChecksumSHA256=base64.b64encode(bytes.fromhex(sha256)).decode())

    def delete(self, path: str) -> None:
        with s3_errors(self.address):
            self._client.delete_object(Bucket=self._bucket, Key=self._prefix + path)

    def _head(self, path: str) -> dict[str, Any]:
        """Return what the server says of a file, which is nothing if there is none."""
        try:
            return dict(self._client.head_object(Bucket=self._bucket, Key=self._prefix + path, ChecksumMode="ENABLED"))
        except ClientError as error:
            if error.response["ResponseMetadata"]["HTTPStatusCode"] != 404:
                raise
            return {}

    def _put(self, path: str, body: Any, **options: str) -> None:
        kind = mimetypes.guess_type(path)[0] or "application/octet-stream"
        self._client.put_object(Bucket=self._bucket, Key=self._prefix + path, Body=body, ContentType=kind, **options)
