"""An episode's pictures as a file."""

from pathlib import Path
from typing import Any, Self

import numpy as np

from dagger.envs.base import Envs
from dagger.errors import DaggerError, blame
from dagger.spaces import Array

_SMALL = ["-vf", "fps=10,scale=320:-1"]  # a minute of full frames would be a GIF of 150 MB
_FORMATS = {  # ffmpeg's settings, by suffix
    ".mp4": {"macro_block_size": 2, "output_params": ["-preset", "veryfast"]},
    ".gif": {"macro_block_size": 1, "codec": "gif", "pix_fmt_out": "rgb8", "quality": None, "output_params": _SMALL},
}


def picture_of(env: Any, user: str) -> Array:
    """Of a vector env, the first row's. `user` is what needs it."""
    try:
        picture = env.render() if env.render_mode == "rgb_array" else None
    except Exception as error:
        blame(error, "the env's render()")
        raise
    if picture is None:
        raise DaggerError(
            f"{user} needs an env whose render_mode is 'rgb_array', and that gives a picture. "
            "Make it so, or give its factory a render_mode parameter."
        )
    frame = np.asarray(picture[0] if isinstance(picture, tuple | list) else picture)
    if frame.shape[2:] not in ((3,), (4,)):
        raise DaggerError(f"The env's render() gave the shape {frame.shape}, but 'rgb_array' is (height, width, 3).")
    return np.ascontiguousarray(frame[..., :3], np.uint8)


class Video:
    """Frames go straight to ffmpeg, so that a long episode needs no more memory than a short one."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in _FORMATS:
            raise DaggerError(f"video is {str(path)!r}, but must end in {' or '.join(_FORMATS)}.")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            existed = path.exists()
            path.open("ab").close()
            if not existed:
                path.unlink()
        except OSError as error:
            raise DaggerError(f"Cannot write the video {path}: {error.strerror}.") from error
        self._path = path
        self._writer: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._writer:
            self._writer.close()

    def add(self, envs: Envs) -> None:
        import imageio_ffmpeg

        frame = picture_of(envs.env(0), "A video")
        if not self._writer:
            settings = _FORMATS[self._path.suffix.lower()]
            fps = envs.fps if envs.fps > 1 else 30
            self._writer = imageio_ffmpeg.write_frames(self._path.absolute(), frame.shape[1::-1], fps=fps, **settings)
            self._writer.send(None)
        self._writer.send(frame)
