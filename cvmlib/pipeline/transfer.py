"""One file over HTTP: resumed where it broke off, and asked for again while the host is busy."""

import sys
import time
from collections import deque
from collections.abc import Sequence
from http import HTTPStatus
from pathlib import Path

import requests
from tqdm import tqdm
from urllib3.exceptions import InvalidHeader, MaxRetryError
from urllib3.util import Retry

#: Consecutive attempts that add no bytes.
MAX_ATTEMPTS = 6
#: In seconds. A host that asks for longer is left for the next run.
MAX_DELAY = 300
#: Figshare's firewall answers 202, and sends no file.
RETRY_STATUSES = (202, 408, 429, 500, 502, 503, 504)


def compute_retry_delay(response: requests.Response | None, failures: int) -> float:
    """Compute the seconds to wait: the host's, else GitHub's 60 after a 429, else 1, 2, 4..."""
    if response is None:
        return 2 ** (failures - 1)
    try:
        return Retry().parse_retry_after(response.headers["Retry-After"])
    except KeyError, InvalidHeader:
        return 60 if response.status_code == HTTPStatus.TOO_MANY_REQUESTS else 2 ** (failures - 1)


class Downloader(requests.Session):
    """Gets one source's files, over one connection where it can."""

    def __init__(self, *, progress: bool) -> None:
        super().__init__()
        self.headers["Accept-Encoding"] = "identity"  # a range counts bytes as they are sent
        self.progress, self.was_online = progress, False

    def append_range(self, url: str, part: Path) -> None:
        """Request once the bytes that the file `part` lacks, and append those that arrive."""
        size = part.stat().st_size
        headers = {"Range": f"bytes={size}-"} if size else {}
        with self.get(url, headers=headers, stream=True, timeout=30) as response:
            self.was_online = True
            if size and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                return  # there is no more
            if response.status_code == HTTPStatus.OK:
                size = 0
            elif not response.headers.get("Content-Range", "").startswith(f"bytes {size}-"):
                message = f"{url} answered {response.status_code} {response.reason}, with no file"
                raise requests.HTTPError(message, response=response)
            length = response.headers.get("Content-Length")
            total = size + int(length) if length else None
            bar = tqdm(
                total=total, initial=size, unit="B", unit_scale=True, disable=not self.progress
            )
            with bar, part.open("ab" if size else "wb") as file:
                for chunk in response.iter_content(2**16):
                    bar.update(file.write(chunk))

    def download(self, urls: Sequence[str], part: Path) -> None:
        """Complete `part` from any of the file's addresses, or raise the last error.

        Each try starts from the address, since the signed link that it leads to expires.
        """
        part.touch()
        addresses, max_size, failures = deque(urls), part.stat().st_size, 0
        while True:
            try:
                return self.append_range(addresses[0], part)
            except requests.RequestException as error:
                failures = 1 if part.stat().st_size > max_size else failures + 1
                max_size, response = max(max_size, part.stat().st_size), error.response
                if response is None:  # the connection broke, or could not be made
                    is_transient = self.was_online or not isinstance(error.args[0], MaxRetryError)
                else:
                    is_transient = (
                        response.status_code in RETRY_STATUSES or "Retry-After" in response.headers
                    )
                wait = compute_retry_delay(response, failures)
                if is_transient and failures < MAX_ATTEMPTS and wait <= MAX_DELAY:
                    tqdm.write(f"{error}. Trying again in {wait:.0f} s.", sys.stderr)
                    time.sleep(wait)
                    addresses.rotate(-1)
                elif len(addresses) > 1:
                    addresses.popleft()
                else:
                    raise
