"""A throwaway S3 server: SeaweedFS."""

import json
import secrets
from pathlib import Path

import httpx

from tests.support.programs import require_program
from tests.support.servers import HOST, ServerProcess, free_port

BUCKET = "leasewright"
ACCESS_KEY = "test-access-key"
SECRET_KEY = "test-secret-key"


class S3Server(ServerProcess):
    """`env` holds the variables that reach it, credentials included."""

    def __init__(self):
        super().__init__()
        self.url = f"http://{HOST}:{self.port}"
        self.env = {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_REGION": "us-east-1",
        }
        self._ports = {"s3.port": self.port, "s3.port.grpc": free_port()}
        for part in ("master", "volume", "filer"):
            self._ports |= {f"{part}.port": free_port(), f"{part}.port.grpc": free_port()}

    def new_location(self):
        return f"s3://{BUCKET}/{secrets.token_hex(6)}"

    def prepare(self):
        credentials = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
        # Without Admin, so that a write to a missing bucket fails, as on AWS, and creates none.
        actions = ["Read", "Write", "List"]
        identity = {"name": "tests", "credentials": credentials, "actions": actions}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        # One volume is enough, and is made at once.
        (self.folder / "master.toml").write_text("[master.volume_growth]\ncopy_1 = 1\n")

    def command(self):
        options = {
            "dir": self.folder,
            "ip": HOST,
            "ip.bind": HOST,
            "master.telemetry": "false",
            # With no peers there is no election to wait for.
            "master.peers": "none",
            "master.volumeSizeLimitMB": 8192,
            "volume.max": 32,
            "volume.minFreeSpace": 0,
            "filer.localSocket": self.folder / "filer.sock",
            "s3": "true",
            "s3.config": self.folder / "s3.json",
            "s3.localSocket": self.folder / "s3.sock",
            "s3.port.iceberg": 0,
            **self._ports,
        }
        return [require_program("weed"), "server", *(f"-{k}={v}" for k, v in options.items())]

    def stop(self):
        super().stop()
        # SeaweedFS has no option for where these go.
        for part in ("master", "volume", "filer", "s3"):
            port = self._ports[f"{part}.port.grpc"]
            Path(f"/tmp/seaweedfs-{part}-grpc-{port}.sock").unlink(missing_ok=True)

    def is_ready(self):
        """Write through the filer, which also makes the bucket.

        Twice, because SeaweedFS takes one write and stalls the rest until it is 15 s old. No option
        shortens that, and it is better waited out here than under a test's short lease.
        """
        filer = f"http://{HOST}:{self._ports['filer.port']}"
        try:
            with httpx.Client(trust_env=False, verify=False, timeout=30) as http:
                http.get(f"{self.url}/healthz").raise_for_status()
                for name in ("first", "second"):
                    http.put(f"{filer}/buckets/{BUCKET}/{name}", content=b".").raise_for_status()
        except httpx.HTTPError:
            return False
        return True
