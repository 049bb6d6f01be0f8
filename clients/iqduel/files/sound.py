"""Two-channel sound files that libsndfile reads, such as FLAC."""

from pathlib import Path

from iqduel.errors import InvalidInput
from iqduel.files.converted import converted
from iqduel.files.format import Format, Hints
from iqduel.files.limits import check_expansion
from iqduel.files.recording import Recording
from iqduel.frames import Array, from_iq


def check_channels(path: Path, channels: int) -> None:
    if channels != 2:
        raise InvalidInput(
            f"{path} is real-valued, not IQ: it has {channels} channel(s), and IQ has 2"
        )


def open_sound(path: Path, _hints: Hints) -> Recording:
    import soundfile

    def fetch(start: int, stop: int) -> Array:
        try:
            return from_iq(soundfile.read(path, start=start, stop=stop, dtype="float32")[0])
        except soundfile.SoundFileError as error:
            raise InvalidInput(f"{path} is damaged: {error}") from None

    try:
        info = soundfile.info(path)
    except soundfile.SoundFileError as error:
        raise InvalidInput(f"{path} is truncated, or not a sound file: {error}") from None
    check_channels(path, info.channels)
    check_expansion(path, 4 * info.frames)
    origins = {"format": f"{info.format}, {info.subtype}", "sample rate": "the header"}
    return converted(path, info.frames, fetch, sample_rate_hz=info.samplerate, origins=origins)


SOUND = Format(("flac", "w64", "aiff", "aif", "caf"), open_sound)
