import os
import uuid

import pytest
from object_stores import GcsBucket, running


@pytest.fixture(scope="module")
def client():
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("AWS_") or name.lower().endswith("_proxy"):
                patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        patch.setenv("AWS_ACCESS_KEY_ID", "testing")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "testing")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        import boto3
        from moto.server import ThreadedMotoServer

        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        with running(server.get_host_and_port()[1]) as store:
            patch.setenv("AWS_ENDPOINT_URL", store.url)
            client = boto3.client("s3", endpoint_url=store.url)
            client.store = store
            yield client
        server.stop()


class S3Bucket:
    def __init__(self, client):
        self.client, self.store = client, client.store
        self.name = uuid.uuid4().hex
        self.uri = f"s3://{self.name}"
        client.create_bucket(Bucket=self.name)

    def put(self, key, data=None):
        self.client.put_object(
            Bucket=self.name, Key=key, Body=key.encode() if data is None else data
        )
        return f"{self.uri}/{key}"

    def delete(self, key):
        self.client.delete_object(Bucket=self.name, Key=key)

    def keys(self):
        listing = self.client.list_objects_v2(Bucket=self.name)
        return [entry["Key"] for entry in listing.get("Contents", [])]


@pytest.fixture(scope="module")
def gcs():
    with running() as store, pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            patch.delenv(name)
        patch.setenv("STORAGE_EMULATOR_HOST", store.url)
        yield store


@pytest.fixture
def s3_bucket(client):
    return S3Bucket(client)


@pytest.fixture
def gs_bucket(gcs):
    return GcsBucket(gcs, uuid.uuid4().hex)


@pytest.fixture(params=["gs", pytest.param("s3", marks=pytest.mark.full)])
def bucket(request):
    bucket = request.getfixturevalue(f"{request.param}_bucket")
    yield bucket
    bucket.store.behave()
