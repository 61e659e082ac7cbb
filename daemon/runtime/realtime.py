"""Real-time scheduling, memory locking and garbage collection for the control thread."""

import contextlib
import ctypes
import gc
import os
import resource
import sys
from collections.abc import Iterator
from typing import NamedTuple

_MLOCKALL_FLAGS = 1 | 2 | 4  # MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT
_SWITCH_INTERVAL = 5e-5  # s that a thread waits before it requests the GIL; the default is 5 ms
_YOUNG_OBJECT_THRESHOLD, _COLLECTION_TIME = 300, 6e-4  # objects; s to scan them
_CAP_IPC_LOCK = 1 << 14


class RealTimeStatus(NamedTuple):
    fifo_priority: int
    """0 if the thread runs under the ordinary scheduler."""
    memory_locked: bool

    def describe(self) -> str:
        scheduler = (
            f"SCHED_FIFO {self.fifo_priority}" if self.fifo_priority else "no SCHED_FIFO (needs CAP_SYS_NICE)"
        )
        return (
            f"{scheduler}, {'memory locked' if self.memory_locked else 'memory not locked (see ulimit -l)'}"
        )


@contextlib.contextmanager
def enable_real_time(priority: int) -> Iterator[RealTimeStatus]:
    """Applies to the calling thread only: its child threads and processes get the default scheduler."""
    switch_interval, libc = sys.getswitchinterval(), ctypes.CDLL(None)
    gc.freeze()
    gc.disable()
    sys.setswitchinterval(_SWITCH_INTERVAL)
    locked = bool(priority) and _can_lock_all_memory() and libc.mlockall(_MLOCKALL_FLAGS) == 0
    with contextlib.suppress(OSError):
        os.sched_setscheduler(0, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(priority))
    try:
        yield RealTimeStatus(os.sched_getparam(0).sched_priority, locked)
    finally:
        with contextlib.suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_OTHER | os.SCHED_RESET_ON_FORK, os.sched_param(0))
        libc.munlockall()
        sys.setswitchinterval(switch_interval)
        gc.enable()
        gc.unfreeze()


def collect_garbage_in_slack(slack_seconds: float) -> None:
    """Collects reference cycles. Old generations are small, since objects from start-up are frozen."""
    young_count, young_passes, middle_passes = gc.get_count()
    if young_count > (
        _YOUNG_OBJECT_THRESHOLD if slack_seconds > _COLLECTION_TIME else 10 * _YOUNG_OBJECT_THRESHOLD
    ):
        gc.collect(0 if young_passes < 10 else 1 if middle_passes < 100 else 2)


def _can_lock_all_memory() -> bool:
    """Under a finite limit, locking could succeed now and make an allocation fail while the robot moves."""
    with open("/proc/self/status") as status:
        capabilities = next(int(line.split()[1], 16) for line in status if line.startswith("CapEff"))
    unlimited = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] == resource.RLIM_INFINITY
    return unlimited or bool(capabilities & _CAP_IPC_LOCK)
