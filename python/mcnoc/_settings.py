"""Settings, as the compiled part takes them."""

import json
import os
from collections.abc import Mapping
from typing import Any, TypeAlias

Settings: TypeAlias = Mapping[str, object]


def as_overrides(settings: Settings | None) -> list[str]:
    def plain(value: Any) -> Any:
        """A path, or one of numpy's numbers."""
        return value.item() if hasattr(value, "item") else os.fspath(value)

    return [f"{key}={json.dumps(value, default=plain, ensure_ascii=False)}" for key, value in (settings or {}).items()]
