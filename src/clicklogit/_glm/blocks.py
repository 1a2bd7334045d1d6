"""Now in `parallel`."""

from .parallel import Blocks, even_blocks, on_shares

__all__ = ["Blocks", "even_blocks", "on_shares"]
