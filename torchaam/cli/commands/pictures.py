"""`torchaam pictures`."""

from functools import partial

from torchaam.cli.console import progress_bar, say
from torchaam.cli.pictures import KINDS
from torchaam.cli.pictures.folder import picture_folder
from torchaam.cli.pictures.making import MOST_FRAMES, Maker
from torchaam.cli.pictures.objects import Objects, check_source, objects_of
from torchaam.cli.results import result_folder
from torchaam.cli.results.predictions import SOME_FAILED
from torchaam.cli.settings import Settings, check_number, check_word
from torchaam.data.paths import relative_names, some
from torchaam.data.writing import WRITE_FORMATS
from torchaam.errors import InputError
from torchaam.extras import require_extra
from torchaam.pictures.aligner import Aligner, check_options
from torchaam.pictures.animation import FASTEST_GIF

_STILLS = ["png", "tif", "jpg", "webp"]
_ANIMATED = {"gif": 1080, "mp4": 1920}  # the longest side by default: what screens and players take
_OPTIONS = ("size", "margin", "fill", "background")
_LISTED = 20


def run(settings: Settings) -> int:
    _check(settings)
    with result_folder(settings, settings.make) as out:
        objects = objects_of(settings, out)
        with picture_folder(settings, out, objects.data.paths) as folder:
            aligner = _aligner(settings, objects)
            with progress_bar() as progress:
                maker = Maker(settings, objects, aligner, folder, progress)
                files = {"average": maker.averages, "morph": maker.morph}.get(settings.make, maker.one_each)()
    names = relative_names(objects.data.paths)
    if mirrored := [names[row] for row in dict.fromkeys(objects.chosen) if aligner.mirrored[row]]:
        say(f"Turned over, as mirror images (reflect=false would not): {some(mirrored, _LISTED)}")
    what = files[0] if len(files) == 1 else f"{len(files)} pictures in {folder.path}"
    say("Wrote {}, of {}x{} pixels".format(what, *aligner.size))
    if problems := list(dict.fromkeys([*objects.problems, *maker.problems.values()])):
        say("\n  ".join([f"Left out {len(problems)} images:", *problems[:_LISTED]]))
    return SOME_FAILED if problems else 0


def _check(settings: Settings) -> None:
    """All that can be known before the work starts."""
    check_word("make", settings.make, KINDS)
    check_source(settings)
    is_morph = settings.make == "morph"
    settings.filetype = settings.filetype or ("gif" if is_morph else "png")
    check_word("filetype", settings.filetype, [*_STILLS, *(_ANIMATED if is_morph else ())])
    check_word("format", settings.format, list(WRITE_FORMATS))
    check_number("frames", settings.frames, 2, MOST_FRAMES, whole=True)
    check_number("rate", settings.rate, 0.01, FASTEST_GIF if settings.filetype == "gif" else 1000)
    check_options(**{name: vars(settings)[name] for name in _OPTIONS})
    if settings.filetype == "mp4":
        require_extra("filetype=mp4", "video")


def _aligner(settings: Settings, objects: Objects) -> Aligner:
    options = {name: vars(settings)[name] for name in (*_OPTIONS, "reflect")}
    build = partial(Aligner, objects.data, objects.mean, **options)
    aligner, longest = build(), _ANIMATED.get(settings.filetype)
    if longest and settings.size is None and max(aligner.size) > longest:
        aligner = build(size=longest)
    if settings.format == "pts" and not longest and objects.data.points[objects.chosen].isnan().any():
        raise InputError("format=pts cannot hold missing landmarks; choose another format")
    return aligner
