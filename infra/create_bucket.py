"""Create a bucket unless it exists. S3 is configured as boto3 is."""

import contextlib
import sys

import boto3

s3 = boto3.client("s3")
with contextlib.suppress(s3.exceptions.BucketAlreadyOwnedByYou):
    s3.create_bucket(Bucket=sys.argv[1])
