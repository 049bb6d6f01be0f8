"""Raw interleaved IQ, whose sample type is known only by its extension."""

from pathlib import Path

from iqduel.card import rates_differ
from iqduel.errors import InvalidInput
from iqduel.files.format import Format, Hints, RecordingWriter, Source
from iqduel.files.names import facts_in
from iqduel.files.recording import Layout, Recording, leftover_note, opener
from iqduel.files.sample_types import RTL_SDR, SampleType

# URH names count the bits of a whole sample, so its complex16s is 8 bits a component.
_EXTENSIONS = {
    "cf32": ("cf32", "fc32", "cfile", "complex"),
    "cf64": ("cf64", "fc64"),
    "ci32": ("ci32", "cs32", "sc32"),
    "ci16": ("ci16", "cs16", "sc16", "complex32s"),
    "cu16": ("cu16", "complex32u"),
    "ci8": ("ci8", "cs8", "sc8", "complex16s"),
    "cu8": ("cu8", "complex16u"),
}
RAW_NAMES = {alias: name for name, aliases in _EXTENSIONS.items() for alias in aliases}


def raw_type(name: str) -> SampleType:
    """From an extension or a SigMF datatype."""
    name = RAW_NAMES.get(name.lower().lstrip("."), name)
    return RTL_SDR if name == "cu8" else SampleType.named(name)


def _open(path: Path, hints: Hints) -> Recording:
    sample_type = raw_type(hints.kind)
    layout = Layout(sample_type, [(0, (size := path.stat().st_size) // sample_type.size)])
    origins, notes = {"format": f"raw {sample_type.name}"}, leftover_note(size, sample_type)
    return Recording((path,), layout, opener(path), origins=origins, notes=notes)


class _Writer(RecordingWriter):
    def sample_type(self, path: Path, own: SampleType) -> SampleType:
        """A suffix that names no type, such as .iq, keeps that of the input."""
        named = raw_type(path.suffix) if path.suffix[1:].lower() in RAW_NAMES else own
        return own if own.name == named.name else named

    def check(self, path: Path, source: Source) -> None:
        named = facts_in(path.name).sample_rate_hz
        if rates_differ(source.sample_rate_hz, named):
            raise InvalidInput(
                f"the name {path.name} states {named:g} S/s, and the samples have "
                f"{source.sample_rate_hz:g}; it would be read back wrongly"
            )


RAW = Format(tuple(RAW_NAMES), _open, _Writer())
