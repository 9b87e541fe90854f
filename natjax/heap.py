"""glibc's allocator, which holds a CPU's arrays. Elsewhere these do nothing."""

import ctypes
import platform

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_TRIM_THRESHOLD, _TOP_PAD, _MMAP_MAX = -1, -2, -4  # from malloc.h


def keep_freed() -> None:
    """Reuse what a compiled call frees: having it mapped anew takes a quarter of a training step.

    This is for the whole process, so only the command line asks. Blocks of over 64 MB are kept
    only for the main thread. One arena would keep them for all, but the compiler's threads would
    then wait on its lock.
    """
    if _GLIBC:
        for setting, value in [(_TOP_PAD, 64 << 20), (_MMAP_MAX, 0), (_TRIM_THRESHOLD, -1)]:
            _GLIBC.mallopt(setting, value)


def trim() -> None:
    if _GLIBC:
        _GLIBC.malloc_trim(0)
