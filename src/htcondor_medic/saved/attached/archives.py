"""Opens compressed files and archives, which are known by their first bytes, within limits on size, count and depth."""

from __future__ import annotations

import bz2
import contextlib
import functools
import gzip
import io
import lzma
import posixpath
import stat
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from htcondor_medic.errors import MedicError, describe
from htcondor_medic.model import Unchecked
from htcondor_medic.saved.attached.folders import STANDARD_INPUT, File
from htcondor_medic.saved.attached.names import is_named_like_a_log, own_state

MAX_EXPANSION = 200
FREE_EXPANSION = 64 << 20
"""All that is in one file may unpack to this size, or to `MAX_EXPANSION` times what has been read of the file."""
MAX_HELD = 64 << 20
"""A tar's files are kept in memory, compressed, so that they can be read in order. So is a zip that is not on disk."""
MAX_MEMBERS = 20_000
MAX_LAYERS = 8
"""Archives and compressions inside each other."""

UNREADABLE = (OSError, EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, MedicError)

_CHUNK = 1 << 16
_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_UNSUPPORTED = {b"\x28\xb5\x2f\xfd": "zstd", b"7z\xbc\xaf": "7z", b"Rar!\x1a": "rar", b"\x04\x22\x4d\x18": "lz4"}
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_TAR_HEADER, _TAR_MAGIC_AT = 512, 257


class OverLimit(MedicError):
    """A limit on a whole file is met."""


def why_unread(error: BaseException) -> str:
    if isinstance(error, EOFError):
        return "the compressed file ends early"
    if isinstance(error, (tarfile.TarError, zipfile.BadZipFile)):
        return f"the archive is damaged or ends early ({error})"
    return error.strerror if isinstance(error, OSError) and error.strerror else describe(error)


class Allowance:
    """What one file on disk, with all that is inside it, has used of the limits."""

    def __init__(self) -> None:
        self.read = self.unpacked = self.held = self.members = 0

    @property
    def room(self) -> int:
        return max(FREE_EXPANSION, MAX_EXPANSION * self.read) - self.unpacked

    def unpack(self, count: int) -> None:
        self.unpacked += count
        if self.room < 0:
            raise OverLimit(_too_large())

    def hold(self, count: int) -> None:
        self.held += count
        if self.held > MAX_HELD:
            raise OverLimit(f"it needs over {MAX_HELD >> 20} MiB of memory; unpack it first")

    def count_member(self) -> None:
        self.members += 1
        if self.members > MAX_MEMBERS:
            raise OverLimit(f"it holds over {MAX_MEMBERS:,} files; unpack it first")


def _too_large() -> str:
    return f"it unpacks to over {MAX_EXPANSION} times its size; unpack it first if it is a log"


class InputFile(NamedTuple):
    """A file on disk or in an archive."""

    path: str
    """As it is cited. An archive counts as a directory."""
    size: int
    named: bool
    open: Callable[[], Any]
    allowance: Allowance
    layers: int = 0


class Archive(NamedTuple):
    members: list[InputFile]
    gaps: list[Unchecked]


def source_of(file: File, advance: Callable[[int], None]) -> InputFile:
    """Makes a file on disk ready to be opened. `advance` gets the size of each block that is read from the disk."""
    allowance, is_piped = Allowance(), file.path == STANDARD_INPUT

    def count(size: int) -> None:
        advance(min(size, max(0, file.size - allowance.read)))
        allowance.read += size

    def open_file() -> _Meter:
        if is_piped and sys.stdin is None:
            raise MedicError("it is closed")
        return _Meter(io.FileIO(sys.stdin.fileno() if is_piped else file.path, closefd=not is_piped), count)

    return InputFile("(standard input)" if is_piped else file.path, file.size, file.named, open_file, allowance)


@contextlib.contextmanager
def opened(source: InputFile, *, with_archives: bool = True) -> Iterator[Archive | io.BufferedReader]:
    """An archive's members, or the bytes of any other file with all compression taken off."""
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(source.open())
        raw = file
        for layers in range(source.layers + 1, MAX_LAYERS + 2):
            start = _start_of(raw)
            stream: Any = io.BufferedReader(_Rejoined(start, raw), _CHUNK)
            if kind := next((name for magic, name in _UNSUPPORTED.items() if start.startswith(magic)), None):
                raise MedicError(f"it is a {kind} file; unpack it first")
            decompress = next((opener for magic, opener in _DECOMPRESSORS.items() if start.startswith(magic)), None)
            is_zip, is_tar = start.startswith(_ZIP), start.startswith(b"ustar", _TAR_MAGIC_AT)
            if not (decompress or (with_archives and (is_zip or is_tar))):
                yield stream
                return
            if layers > MAX_LAYERS:
                raise MedicError(f"it is packed over {MAX_LAYERS} times; unpack it first")
            if decompress:
                raw = _Meter(decompress(stream), source.allowance.unpack)
                continue
            inner, is_on_disk = source._replace(layers=layers), raw is file and not source.layers and source.size
            if is_zip:
                source.allowance.read += source.size if is_on_disk else 0
                whole = stack.enter_context(open(source.path, "rb")) if is_on_disk else _held(stream, source.allowance)
                yield _without_own_state(_zip(whole, inner))
            else:
                yield _without_own_state(_tar(stream, inner))
            return


def _start_of(raw: Any) -> bytes:
    """Reads enough bytes to know any format, even from a pipe that gives a few at a time."""
    start = b""
    with contextlib.suppress(EOFError):  # the next read says so again, after these bytes have been used
        while len(start) < _TAR_HEADER and (more := raw.read(_TAR_HEADER - len(start))):
            start += more
    return start


def _held(stream: io.BufferedReader, allowance: Allowance) -> io.BytesIO:
    whole = io.BytesIO()
    while chunk := stream.read(_CHUNK):
        allowance.hold(whole.write(chunk))
    return whole


def _zip(file: Any, source: InputFile) -> Archive:
    def open_member(member: zipfile.ZipInfo) -> _Meter:
        if member.flag_bits & 1:
            raise MedicError("it is encrypted; unpack it first")
        try:
            return _Meter(archive.open(member), source.allowance.unpack)
        except (NotImplementedError, ValueError) as error:
            raise MedicError(f"{error}; unpack it first") from error

    try:
        archive, found = zipfile.ZipFile(file), Archive([], [])
    except (NotImplementedError, ValueError) as error:
        raise zipfile.BadZipFile(error) from error
    for member in archive.infolist():
        source.allowance.count_member()
        path = _inside(source, member.filename)
        if stat.S_ISLNK(member.external_attr >> 16):
            found.gaps.extend(_link(path))
        elif member.file_size > source.allowance.room:
            found.gaps.append(Unchecked(path, _too_large()))
        elif member.file_size:
            opener = functools.partial(open_member, member)
            found.members.append(source._replace(path=path, size=member.file_size, named=False, open=opener))
    return found


def _tar(stream: io.BufferedReader, source: InputFile) -> Archive:
    """The files of a tar archive, up to the place where it is damaged or meets a limit."""
    found, allowance = Archive([], []), source.allowance
    try:
        with tarfile.open(fileobj=stream, mode="r|") as archive:
            for member in archive:
                allowance.count_member()
                path = _inside(source, member.name)
                if member.issym():
                    found.gaps.extend(_link(path))
                elif member.isreg() and member.size:
                    allowance.unpack(member.size if member.issparse() else 0)
                    opener = functools.partial(_unpacked, _packed(archive.extractfile(member), allowance))
                    found.members.append(source._replace(path=path, size=member.size, named=False, open=opener))
        # tarfile takes a damaged or missing header for the end, where a whole archive has only zeros.
        has_more = any(chunk.strip(b"\0") for chunk in iter(lambda: stream.read(_CHUNK), b""))
        if has_more or stream.tell() < archive.offset + _TAR_HEADER:
            raise tarfile.ReadError("a file's header is missing")
    except (*UNREADABLE, ValueError) as error:
        found.gaps.append(Unchecked(source.path, why_unread(error)))
    return found


def _packed(file: Any, allowance: Allowance) -> bytes:
    packed, packer = io.BytesIO(), zlib.compressobj(1, wbits=31)
    while chunk := file.read(_CHUNK):
        allowance.hold(packed.write(packer.compress(chunk)))
    allowance.hold(packed.write(packer.flush()))
    return packed.getvalue()


def _unpacked(packed: bytes) -> Any:
    return gzip.open(io.BytesIO(packed))


def _inside(archive: InputFile, name: str) -> str:
    return f"{archive.path}/{posixpath.normpath(name).lstrip('/')}"


def _link(path: str) -> list[Unchecked]:
    return [Unchecked(path, "the archive holds only a link to it")] if is_named_like_a_log(path) else []


def _without_own_state(archive: Archive) -> Archive:
    ours = own_state(member.path for member in archive.members)
    return archive._replace(members=[member for member in archive.members if member.path not in ours])


class _Meter(io.RawIOBase):
    """Reports the bytes that are read from a file. It never waits to fill a buffer, so an error loses none."""

    def __init__(self, file: Any, count: Callable[[int], None]) -> None:
        self._file, self._count = file, count
        self._read = getattr(file, "read1", file.read)

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        data: bytes = self._read(size) or b""
        self._count(len(data))
        return data

    def close(self) -> None:
        self._file.close()
        super().close()


class _Rejoined(io.RawIOBase):
    """A file with the bytes that were taken from its start put back."""

    def __init__(self, start: bytes, rest: Any) -> None:
        self._start, self._rest, self._position = start, rest, 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._start[self._position : self._position + len(buffer)] or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
