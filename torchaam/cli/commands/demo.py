"""`torchaam demo`."""

from torchaam.cli.console import say
from torchaam.cli.results import result_folder
from torchaam.cli.settings import Settings, check_word
from torchaam.data.synthetic import examples
from torchaam.data.synthetic.examples import LABELLED, LABELS, NEW, TRUTH, VIDEO

_SUBJECTS = {
    "wings": (examples.write_wings, [NEW, TRUTH]),
    "skulls": (examples.write_skulls, [NEW, TRUTH]),
    "mouse": (examples.write_mouse, [VIDEO]),
}


def run(settings: Settings) -> int:
    check_word("subject", settings.subject, list(_SUBJECTS))
    write, others = _SUBJECTS[settings.subject]
    with result_folder(settings, LABELS, LABELLED, *others) as out:
        write(out)
        say(f"Wrote {out / LABELS} to train on, and {out / others[0]} to try the model on")
    return 0
