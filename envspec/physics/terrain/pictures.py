"""Reads the picture of an `image` tile."""

from pathlib import Path

import numpy as np
from PIL import Image

from envspec.spec.diagnostics import Code, Mistake

_MOST_PIXELS = 2**24
_WHITE = {"I;16": 65535, "I;16B": 65535, "I": 65535, "F": 1}  # by Pillow's mode; all others have 8 bits


def read_picture(file: Path) -> np.ndarray:
    """Read an image as greys from 0 to 1."""
    try:
        with Image.open(file) as image:
            if image.width * image.height > _MOST_PIXELS:
                message = f"{file} has {image.width:,} by {image.height:,} pixels, and the limit is {_MOST_PIXELS:,}"
                raise Mistake(Code.LIMIT, message, "scale it down: the ground has a point every 5 cm")
            if image.mode in _WHITE:
                return np.clip(np.nan_to_num(np.asarray(image, np.float32)) / _WHITE[image.mode], 0, 1)
            return np.asarray(image.convert("L"), np.float32) / 255
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        hint = "give a grey PNG, by a path that is relative to the file that names it"
        raise Mistake(Code.BAD_VALUE, f"cannot read the image {file}: {error}", hint) from None
