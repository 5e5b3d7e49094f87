"""Image files and arrays as upright pixels."""

from torchaam.data.images.finding import find_images, list_images
from torchaam.data.images.header import MAX_PIXELS, Header
from torchaam.data.images.layout import as_image_list, channels_first, crop, thinned
from torchaam.data.images.names import (
    IMAGE_SUFFIXES,
    image_exists,
    image_file,
    image_stem,
    page_name,
    split_page,
)
from torchaam.data.images.reading import image_size, page_interval, read_header, read_image, to_pixels

__all__ = [
    "IMAGE_SUFFIXES",
    "MAX_PIXELS",
    "Header",
    "as_image_list",
    "channels_first",
    "crop",
    "find_images",
    "image_exists",
    "image_file",
    "image_size",
    "image_stem",
    "list_images",
    "page_interval",
    "page_name",
    "read_header",
    "read_image",
    "split_page",
    "thinned",
    "to_pixels",
]
