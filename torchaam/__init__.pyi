from .data.dataset import Dataset as Dataset
from .data.loading import load_dataset as load_dataset
from .data.synthetic.demo import demo_dataset as demo_dataset
from .data.video import frame_rate as frame_rate
from .data.video import read_frames as read_frames
from .data.video import video_encoder as video_encoder
from .data.writing import csv_header as csv_header
from .data.writing import csv_rows as csv_rows
from .data.writing import write_dataset as write_dataset
from .errors import InputError as InputError
from .evaluation.basis import basis_images as basis_images
from .evaluation.metrics import score as score
from .evaluation.morphometrics import morphometrics as morphometrics
from .evaluation.report import write_report as write_report
from .evaluation.suspects import rank_suspects as rank_suspects
from .inference.aam import AAM as AAM
from .inference.fit import Fit as Fit
from .inference.ranking import rank as rank
from .inference.tracker import Tracker as Tracker
from .model.export import export_onnx as export_onnx
from .model.overlay import overlay as overlay
from .model.overlay import save_overlay as save_overlay
from .training.crossvalidation import cross_validate as cross_validate
from .training.train import train as train

__version__: str
