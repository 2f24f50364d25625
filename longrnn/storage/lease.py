"""Which process may write to a run in a bucket, which has no locks.

The owner's name is in one object, which it reads before every change. It also rewrites a second object every few
seconds, to show that it is alive. A newcomer that sees that change is refused. One that sees it stand still for the
lease's length takes the run, and an owner that was only stalled then stops at its next change.
"""

import contextlib
import json
import logging
import secrets
import socket
import threading
import time

from longrnn.errors import LongRNNError, RunError
from longrnn.storage.run_folder import OWNER
from longrnn.system.remote import Remote

LEASE = f"{OWNER}-alive"
LEASE_SECONDS = 30.0
_CLAIM_BYTES = 1024
_RENEWALS = 3
"""Within the lease's length."""
_LOOKS = 15
"""Of a newcomer, within the lease's length."""

log = logging.getLogger(__name__)


class Lease:
    """One process's right to change a run."""

    def __init__(self, run: Remote) -> None:
        self._run = run
        self._claim = f"{socket.gethostname()} {secrets.token_hex(8)}\n".encode()
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, name="longrnn-lease", daemon=True)

    def acquire(self) -> None:
        """Become the run's owner, unless that is another process which is alive."""
        self._wait_for_expiry()
        (self._run / OWNER).write(self._claim)
        self._renew()
        self._renewer.start()

    def require(self) -> None:
        """Raise an error unless this process is still the owner."""
        if self._released.is_set():
            raise RunError(f"This process has stopped training in {self._run}.")
        self._require_claim()

    def release(self) -> None:
        """Let the next process begin at once. If that fails, it only has to wait."""
        if self._renewer.ident is None:
            return
        self._released.set()
        self._renewer.join()
        with contextlib.suppress(RunError):
            self._require_claim()
            self._run.remove(LEASE)

    def _require_claim(self) -> None:
        owner = (self._run / OWNER).read(most=_CLAIM_BYTES)
        if owner is None:
            raise RunError(f"{self._run} was removed while this process was training in it. It has stopped.")
        if owner != self._claim:
            raise RunError(
                f"Another process, on {_host(owner)}, has taken over the run in {self._run} and goes on from its last "
                "checkpoint. This one has stopped. To train two runs at once, give each its own --out."
            )

    def _wait_for_expiry(self) -> None:
        """Watch the lease for the rest of its length. A clock that is wrong can shorten that, but never prolong it."""
        seen = (self._run / LEASE).read()
        if seen is None or (left := min(LEASE_SECONDS, _renewed_at(seen) + LEASE_SECONDS - time.time())) <= 0:
            return
        log.info(f"Waiting up to {left:.0f} s, to see whether another process is still training in {self._run}.")
        end = time.monotonic() + left
        while time.monotonic() < end:
            time.sleep(LEASE_SECONDS / _LOOKS)
            now = (self._run / LEASE).read()
            if now is None:
                return
            if now != seen:
                host = _host((self._run / OWNER).read() or b"")
                raise LongRNNError(
                    f"Another process, on {host}, is training in {self._run}. Wait, or name another --out."
                )

    def _keep_renewing(self) -> None:
        while not self._released.wait(LEASE_SECONDS / _RENEWALS):
            with contextlib.suppress(RunError):  # the next upload reports whatever lasts
                self.require()
                self._renew()

    def _renew(self) -> None:
        (self._run / LEASE).write(json.dumps({"renewed_at": time.time()}).encode())


def _renewed_at(lease: bytes) -> float:
    try:
        return float(json.loads(lease)["renewed_at"])
    except (ValueError, KeyError, TypeError):
        return time.time()


def _host(claim: bytes) -> str:
    return claim.decode(errors="replace").rpartition(" ")[0][:100]
