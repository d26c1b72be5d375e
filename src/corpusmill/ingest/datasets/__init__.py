"""Every value of `dataset`. To add one, write its file and give it a line here."""

from corpusmill.ingest.datasets.base import Dataset
from corpusmill.ingest.datasets.cnn_dailymail import CNN_DAILYMAIL
from corpusmill.ingest.datasets.xnli import XNLI

DATASETS: dict[str, Dataset] = {
    "cnn_dailymail": CNN_DAILYMAIL,
    "xnli": XNLI,
}
