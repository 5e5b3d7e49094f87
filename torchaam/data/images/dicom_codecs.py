"""A pydicom decoding plugin for JPEG, JPEG-LS and JPEG 2000, built on imagecodecs.

pydicom's usual decoder for lossless JPEG, pylibjpeg-libjpeg, is under the GPL; imagecodecs is under BSD.
"""

from functools import cache
from typing import Any

import imagecodecs
from pydicom import uid
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import Decoder

_SYNTAXES = (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes)


@cache
def decoder_for(syntax: uid.UID) -> Decoder:
    """A decoder of our own, so that the program's other uses of pydicom stay as they are."""
    if not is_available(syntax):
        return get_decoder(syntax)
    decoder = Decoder(syntax)
    decoder.add_plugin("imagecodecs", (__name__, "decode_frame"))
    return decoder


def is_available(syntax: str) -> bool:
    return syntax in _SYNTAXES


def decode_frame(data: bytes, runner: Any) -> bytes:
    if runner.transfer_syntax in uid.JPEG2000TransferSyntaxes:
        pixels = imagecodecs.jpeg2k_decode(data)
        if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):  # the decoder has undone these
            runner.set_option("photometric_interpretation", "RGB")
    elif runner.transfer_syntax in uid.JPEGLSTransferSyntaxes:
        pixels = imagecodecs.jpegls_decode(data)
    elif b"\xff\xd9" not in data[-16:] and not data.rstrip(b"\0\xff").endswith(b"\xff\xd9"):
        raise ValueError("the JPEG data ends early")  # the decoder would fill the rest with grey
    else:
        # The same space in and out leaves the colours as stored; pydicom converts them by the file's tags.
        space = "RGB" if runner.samples_per_pixel == 3 else None
        pixels = imagecodecs.jpeg8_decode(data, colorspace=space, outcolorspace=space)
    runner.set_option("planar_configuration", 0)
    runner.set_option("bits_allocated", 8 * pixels.itemsize)
    return pixels.tobytes()
