"""Sound files as series: the mel cepstrum of each short frame, whatever the clip's rate, channels and loudness."""

__all__ = ["choose_front_end", "frame_times", "mel_levels", "read_sound"]

import math
import statistics
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from beliefnets.data.tables.base import refusing_damage
from beliefnets.errors import BeliefnetsError
from beliefnets.settings import limits

_FRAME, _STEP, _FRAMES = 0.025, 0.01, 256
"""A frame's length and the step between frames, in seconds. Long clips have about so many means of frames."""
_HIGHEST_RATE, _MOST_SAMPLES, _BLOCK = 48_000, 2**27, 2**20
_BANDS, _COEFFICIENTS, _QUIET, _FLOOR = 40, 13, 1e-3, 1e-5


def choose_front_end(paths: Sequence[Path]) -> dict[str, int]:
    """The lowest rate among the clips, since a class must not be known by its recorder, and a hop for their length."""
    rates, seconds = [], []
    for path in paths:
        with _opened(path) as file:
            rates.append(file.samplerate)
            seconds.append(file.frames / file.samplerate)
    rate = min(*rates, _HIGHEST_RATE)
    return {"rate": rate, "hop": _step(rate) * max(1, round(statistics.median(seconds) / _FRAMES / _STEP))}


def read_sound(path: Path, front_end: dict[str, int]) -> tuple[NDArray[np.float64], int]:
    """13 cepstral coefficients of 40 mel bands, (13, frames), and how many frames were cut from the start.

    Frames at either end that lie 30 dB below the loudest are cut, and the loudest is brought to one level.
    """
    rate, step = front_end["rate"], _step(front_end["rate"])
    wave, size = torch.from_numpy(_wave(path, rate)), max(4, round(_FRAME * rate))
    frames, filters = (
        F.pad(wave, (size // 2,) * 2).unfold(0, size, step),
        _mel_filters(rate, 2 ** math.ceil(math.log2(size))),
    )
    window, length = torch.hann_window(size), 2 * (len(filters) - 1)
    power = torch.cat([torch.fft.rfft(part * window, length).abs().square() @ filters for part in frames.split(4096)])
    # A mean, so that a short event between two hops is not missed.
    power = F.avg_pool1d(power.T.double(), min(len(power), front_end["hop"] // step), ceil_mode=True)
    loud = (power.sum(0) >= _QUIET * power.sum(0).max()).nonzero()[:, 0]
    levels = (power[:, loud[0] : loud[-1] + 1] / power.sum(0).max() + _FLOOR).log()
    return (_cosines() @ levels / _BANDS).numpy(), int(loud[0])


def mel_levels(series: NDArray[np.float64], front_end: dict[str, int]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The spectrogram that a series of coefficients stands for: each band's frequency, and (bands, frames) decibels."""
    levels = (2 * _cosines().T.numpy() @ series - series[0]) * 10 / math.log(10)
    return _mel_edges(front_end["rate"])[1:-1].numpy(), levels


def frame_times(count: int, first: int, front_end: dict[str, int]) -> NDArray[np.float64]:
    """The middle of each frame, in seconds from the clip's start."""
    hop = front_end["hop"]
    return ((first + np.arange(count)) * hop + (hop - _step(front_end["rate"])) / 2) / front_end["rate"]


def _cosines() -> Tensor:
    return (math.pi / _BANDS * torch.arange(_COEFFICIENTS)[:, None] * (torch.arange(_BANDS) + 0.5)).cos().double()


def _mel_edges(rate: int) -> Tensor:
    """Evenly spaced in mels. They stop short of where resampling filters."""
    return 700 * torch.linspace(0, math.log1p(0.95 * rate / 2 / 700), _BANDS + 2).expm1()


def _step(rate: int) -> int:
    return max(1, round(_STEP * rate))


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import soundfile  # only sounds need it

    if not path.is_file():
        raise BeliefnetsError(f"There is no file {path}. Check the path, or the link.")
    with refusing_damage(path, "a WAV, FLAC, OGG or MP3 file"), soundfile.SoundFile(path) as file:
        if file.frames > min(limits.CLIP_SECONDS * file.samplerate, _MOST_SAMPLES):
            raise BeliefnetsError(
                f"{path} lasts {file.frames / file.samplerate:,.0f} s, and the limit is "
                f"{min(limits.CLIP_SECONDS, _MOST_SAMPLES // file.samplerate)} s. Cut it into shorter clips."
            )
        if not file.frames:
            raise BeliefnetsError(f"{path} is an empty clip. Record it again, or remove it.")
        yield file


def _wave(path: Path, rate: int) -> NDArray[np.float32]:
    """In one channel, without its mean, and with a peak of 1."""
    with _opened(path) as file:
        blocks = [(block.mean(1), block[:, 0].copy()) for block in file.blocks(_BLOCK, dtype="float32", always_2d=True)]
        (mixed, first), own = map(np.concatenate, zip(*blocks, strict=True)), file.samplerate
    # Two channels that are wired in opposite phase would cancel.
    wave = mixed if np.ptp(mixed) > 0.05 * np.ptp(first) else first
    if not np.isfinite(wave).all():
        raise BeliefnetsError(f"{path} holds samples that are not finite. Save it again, or remove it.")
    if not np.ptp(wave):
        raise BeliefnetsError(f"{path} is silent. Record it again, or remove it.")
    wave = (wave - wave.mean()) / np.ptp(wave)
    if own != rate:
        from scipy.signal import resample_poly  # it is slow to import

        wave = resample_poly(wave, rate, own)
    return np.asarray(wave, np.float32)


def _mel_filters(rate: int, size: int) -> Tensor:
    """Triangles, (frequencies, bands)."""
    edges, frequencies = _mel_edges(rate), torch.linspace(0, rate / 2, size // 2 + 1)[:, None]
    rising, falling = (frequencies - edges[:-2]) / edges.diff()[:-1], (edges[2:] - frequencies) / edges.diff()[1:]
    return torch.minimum(rising, falling).clamp(min=0)
