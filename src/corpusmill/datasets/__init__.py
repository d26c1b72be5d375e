"""Every value of `dataset`. To add one, write its file and give it a line here."""

from corpusmill.datasets.base import Dataset
from corpusmill.datasets.cnn_dailymail import CNN_DAILYMAIL
from corpusmill.datasets.xnli import XNLI

DATASETS: dict[str, Dataset] = {
    "cnn_dailymail": CNN_DAILYMAIL,
    "xnli": XNLI,
}
