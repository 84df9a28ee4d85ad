"""A record is the JSON file in which a stage describes its result, under a format and a version."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from hubwarp.errors import HubwarpError
from hubwarp.files import write_text
from hubwarp.ledger import Ledger


class Fields(BaseModel):
    """The content of a record, or a part of it. Only the fields that were given are written."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Made(Fields):
    """The record of a stage's result."""

    code: str
    """The hash of the installed code that made the result."""
    result_versions: dict[str, int] = Field(default_factory=dict)
    """The version of each stage that made the result. A stage that is absent had version 1."""


Content = TypeVar("Content", bound=Fields)


@dataclass(frozen=True)
class Record(Generic[Content]):
    """A kind of JSON file that states its format and version. docs/formats.md lists them."""

    format: str
    version: int
    """This version of the format is written. Earlier versions are read too."""
    file_name: str
    model: type[Content]
    upgrade: Callable[[dict[str, Any]], dict[str, Any]] = dict
    """This function translates the content of an earlier version, if keys have moved since."""

    def write(self, folder: Path, record: Content) -> None:
        fields = record.model_dump(exclude_unset=True)
        content = {"format": self.format, "version": self.version, **fields}
        write_text(folder / self.file_name, json.dumps(content, indent=2) + "\n")
        ledger = Ledger(folder)
        if ledger.kind == self.format:  # The folder is finished.
            ledger.settle()

    def find(self, folder: Path) -> Content | None:
        """Returns the folder's record, or None if the record is missing or cannot be used."""
        with suppress(HubwarpError):
            return self.read(folder)
        return None

    def read(self, folder: Path) -> Content:
        path = folder / self.file_name
        damaged = HubwarpError(f"{path} is damaged; delete its folder and run again")
        try:
            content = json.loads(path.read_text(encoding="utf-8"))
        except (FileNotFoundError, NotADirectoryError):
            raise HubwarpError(f"{path} is missing; run the stage that writes it first") from None
        except ValueError:
            raise damaged from None
        if not isinstance(content, dict) or content.pop("format", None) != self.format:
            raise HubwarpError(f"{path} is not a {self.format} file; check the folder's name")
        version = content.pop("version", None)
        if version not in range(1, self.version + 1):
            raise HubwarpError(
                f"{path} has format version {version}, and this hubwarp reads {self.version}; "
                "upgrade hubwarp"
            )
        try:
            return self.model.model_validate(
                content if version == self.version else self.upgrade(content)
            )
        except (ValueError, LookupError, TypeError, AttributeError):
            raise damaged from None
