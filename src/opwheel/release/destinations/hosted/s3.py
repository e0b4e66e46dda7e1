"""A path in an S3 bucket, as storage."""

import base64
import mimetypes
from contextlib import suppress
from pathlib import Path
from typing import Any

from botocore.exceptions import ClientError

from opwheel.release.destinations.hosted.storage import Held
from opwheel.store.s3 import explaining, make_client, split_address

_LOST_A_RACE = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")


class Bucket:
    def __init__(self, address: str) -> None:
        self.address = address.rstrip("/")
        self._bucket, self._prefix = split_address(f"{self.address}/")
        with explaining(self.address):
            self._client = make_client()

    def paths(self, folder: str) -> set[str]:
        prefix = self._prefix + (folder and f"{folder}/")
        with explaining(self.address):
            pages = self._client.get_paginator("list_objects_v2").paginate(Bucket=self._bucket, Prefix=prefix)
            return {each["Key"].removeprefix(self._prefix) for page in pages for each in page.get("Contents", ())}

    def read(self, path: str) -> Held | None:
        with explaining(self.address), suppress(self._client.exceptions.NoSuchKey):
            found = self._client.get_object(Bucket=self._bucket, Key=self._prefix + path)
            return Held(found["Body"].read(), found["ETag"])
        return None

    def write(self, path: str, content: bytes) -> None:
        with explaining(self.address):
            self._put(path, content, CacheControl="no-cache")

    def write_if(self, path: str, content: bytes, seen: Held | None) -> bool:
        condition = {"IfMatch": seen.mark} if seen else {"IfNoneMatch": "*"}
        with explaining(self.address):
            try:
                self._put(path, content, CacheControl="no-cache", **condition)
            except ClientError as error:
                if error.response["Error"]["Code"] not in _LOST_A_RACE:
                    raise
                return False
        return True

    def upload(self, path: str, file: Path, sha256: str) -> None:
        """In one request, which the server holds to the hash. So a broken upload leaves nothing behind."""
        with explaining(self.address), file.open("rb") as content:
            self._put(path, content, ChecksumSHA256=base64.b64encode(bytes.fromhex(sha256)).decode())

    def delete(self, path: str) -> None:
        with explaining(self.address):
            self._client.delete_object(Bucket=self._bucket, Key=self._prefix + path)

    def _put(self, path: str, body: Any, **options: str) -> None:
        kind = mimetypes.guess_type(path)[0] or "application/octet-stream"
        self._client.put_object(Bucket=self._bucket, Key=self._prefix + path, Body=body, ContentType=kind, **options)
