"""S3, with the credentials and the endpoint that AWS's own tools would use."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

import boto3
import requests
from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from opwheel.errors import CannotCheck, UsageError


def split_address(address: str) -> tuple[str, str]:
    """The bucket and the key."""
    bucket, _, key = address[len("s3://") :].partition("/")
    if not re.fullmatch(r"[\w.-]{3,}", bucket, re.ASCII):
        raise UsageError(f"{address!r} names no bucket; write it like s3://BUCKET/PATH")
    return bucket, key


def make_client() -> Any:
    """Without credentials it can still read a public bucket."""
    session = boto3.Session()
    signature = "s3v4" if session.get_credentials() else UNSIGNED
    return session.client("s3", config=Config(signature_version=signature, retries={"mode": "standard"}))


@contextmanager
def explaining(address: str) -> Iterator[None]:
    try:
        yield
    except ClientError as error:
        said = error.response.get("Error", {})
        if said.get("Code") == "NoSuchBucket":
            raise UsageError(f"{address}: there is no such bucket") from error
        is_denied = error.response["ResponseMetadata"]["HTTPStatusCode"] == 403
        advice = "; check the credentials, such as AWS_PROFILE or AWS_ACCESS_KEY_ID" if is_denied else ""
        raise CannotCheck(f"{address}: {said.get('Code')}: {said.get('Message')}{advice}") from error
    except (BotoCoreError, ValueError) as error:  # the second is for an endpoint that is no address
        raise CannotCheck(f"{address}: {error}") from error


class S3Adapter(requests.adapters.HTTPAdapter):
    """Lets a requests session get s3:// addresses."""

    def send(self, request: requests.PreparedRequest, *arguments: Any, **options: Any) -> requests.Response:
        bucket, key = split_address(request.url or "")
        signed = request.copy()
        with explaining(request.url or ""):
            signed.url = make_client().generate_presigned_url("get_object", {"Bucket": bucket, "Key": unquote(key)})
        return super().send(signed, *arguments, **options)
