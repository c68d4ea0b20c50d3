"""Mounts a folder as a Mac's disk shows it: names keep their case, and match whatever it is.

Usage: python case_insensitive_disk.py STORED MOUNT. It needs fusepy, and returns once the disk is there.
"""

import os
import sys
import unicodedata

from fuse import FUSE, Operations

FIELDS = ("st_gid", "st_ino", "st_mode", "st_nlink", "st_size", "st_uid")
TIMES = ("st_atime", "st_ctime", "st_mtime")


def folded(name):
    return unicodedata.normalize("NFD", name).casefold()


class Disk(Operations):
    use_ns = True

    def __init__(self, root):
        self.root = root

    def real(self, path):
        if os.path.lexists(self.root + path):
            return self.root + path
        above, name = os.path.split(path)
        folder = self.real(above)
        names = os.listdir(folder) if os.path.isdir(folder) else []
        return os.path.join(folder, next((each for each in names if folded(each) == folded(name)), name))

    def getattr(self, path, handle=None):
        status = os.lstat(self.real(path)) if handle is None else os.fstat(handle)
        times = {name: getattr(status, f"{name}_ns") for name in TIMES}
        return times | {name: getattr(status, name) for name in FIELDS}

    def statfs(self, path):
        status = os.statvfs(self.root)
        return {name: getattr(status, name) for name in ("f_bavail", "f_blocks", "f_bsize", "f_frsize")}

    def readdir(self, path, handle):
        return [".", "..", *os.listdir(self.real(path))]

    def readlink(self, path):
        return os.readlink(self.real(path))

    def mkdir(self, path, mode):
        os.mkdir(self.real(path), mode)

    def rmdir(self, path):
        os.rmdir(self.real(path))

    def unlink(self, path):
        os.unlink(self.real(path))

    def symlink(self, path, target):
        os.symlink(target, self.real(path))

    def link(self, path, target):
        os.link(self.real(target), self.real(path))

    def chmod(self, path, mode):
        os.chmod(self.real(path), mode)

    def utimens(self, path, times=None):
        os.utime(self.real(path), **({"ns": times} if times else {}))

    def rename(self, old, new):
        source, target = self.real(old), self.real(new)
        if source == target:
            target = os.path.join(os.path.dirname(target), os.path.basename(new))
        os.rename(source, target)

    def open(self, path, flags):
        return os.open(self.real(path), flags)

    def create(self, path, mode, info=None):
        return os.open(self.real(path), os.O_RDWR | os.O_CREAT, mode)

    def read(self, path, size, offset, handle):
        return os.pread(handle, size, offset)

    def write(self, path, content, offset, handle):
        return os.pwrite(handle, content, offset)

    def truncate(self, path, size, handle=None):
        os.truncate(self.real(path), size)

    def release(self, path, handle):
        os.close(handle)


if __name__ == "__main__":
    uncached = {"entry_timeout": 0, "attr_timeout": 0, "negative_timeout": 0}
    FUSE(Disk(sys.argv[1]), sys.argv[2], nothreads=True, use_ino=True, **uncached)
