"""The files of a download, whether it is a folder or an archive, and what a product says about them."""

import tarfile
import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Self

from ...jobs import ImageryError

ROLES = ("blue", "green", "red", "nir", "swir1", "swir2")
MAX_METADATA_BYTES = 2**24


@dataclass(frozen=True)
class Band:
    """Reflectance is a number in the file times `scale`, plus `offset`. The number 0 is no data."""

    role: str
    #: As GDAL opens it. None if the file wasn't downloaded.
    path: str | None
    #: How the file's name ends.
    ending: str
    scale: float = 1
    offset: float = 0


@dataclass(frozen=True)
class Product:
    name: str
    date: str
    bands: tuple[Band, ...]
    #: Its role is a kind of quality band.
    quality: Band


@dataclass(frozen=True)
class Download:
    #: What GDAL puts before a file's name.
    root: str
    names: tuple[PurePosixPath, ...]
    content: Callable[[PurePosixPath], bytes]

    @classmethod
    def of(cls, path: Path) -> Self:
        """A folder, or an archive, which is read in place."""
        path = path.absolute()

        def from_folder(name: PurePosixPath) -> bytes:
            with (path / name).open("rb") as file:
                return file.read(MAX_METADATA_BYTES)

        def from_zip(name: PurePosixPath) -> bytes:
            with zipfile.ZipFile(path) as archive, archive.open(stored[name]) as file:
                return file.read(MAX_METADATA_BYTES)

        def from_tar(name: PurePosixPath) -> bytes:
            with tarfile.open(path) as archive:
                file = archive.extractfile(stored[name])
                return file.read(MAX_METADATA_BYTES) if file else b""

        try:
            if path.is_dir():
                root, content = path.as_posix(), from_folder
                names = [file.relative_to(path).as_posix() for file in path.rglob("*")]
            elif path.suffix.lower() == ".zip":
                with zipfile.ZipFile(path) as zipped:
                    root, content, names = f"/vsizip/{{{path.as_posix()}}}", from_zip, zipped.namelist()
            else:
                with tarfile.open(path) as tarred:
                    root, content, names = f"/vsitar/{{{path.as_posix()}}}", from_tar, tarred.getnames()
        except (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile, zlib.error) as error:
            raise ImageryError(
                f"{path.name} can't be read as a product's folder, tar, zip or metadata file "
                f"({str(error).splitlines()[0].rstrip(':')}). Check the path, or download it again."
            ) from error
        # macOS adds a hidden twin of each file.
        stored = {PurePosixPath(name): name for name in names if not PurePosixPath(name).name.startswith(".")}
        return cls(root, tuple(sorted(stored)), content)

    def find(self, folder: PurePosixPath, endings: Sequence[str]) -> str | None:
        """The file under `folder` with the first of `endings` that any has, in whatever case."""
        for ending in endings:
            for name in self.names:
                if name.is_relative_to(folder) and name.name.upper().endswith(ending.upper()):
                    return f"{self.root}/{name}"
        return None
