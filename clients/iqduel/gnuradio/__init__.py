"""GNU Radio blocks that call the services. Importing this needs GNU Radio 3.10 or later."""

from iqduel.gnuradio.blocks import Perturb, Screen

__all__ = ["Perturb", "Screen"]
