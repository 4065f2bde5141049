"""All the metrics at once, for pycocotools' objects."""

from typing import Any

from .._scoring import meteor_files
from ._metric import measure
from .tokenizer.ptbtokenizer import PTBTokenizer

METRICS = ["Bleu_1", "Bleu_2", "Bleu_3", "Bleu_4", "METEOR", "ROUGE_L", "CIDEr", "SPICE_native"]


class COCOEvalCap:
    """It has "SPICE_native" in place of "SPICE", which needs Java. The two are close, and are not the same."""

    def __init__(self, coco: Any, cocoRes: Any) -> None:
        self.coco = coco
        self.cocoRes = cocoRes
        self.params: dict[str, Any] = {"image_id": coco.getImgIds()}
        self.eval: dict[str, float] = {}
        self.imgToEval: dict[Any, dict[str, Any]] = {}
        self.evalImgs: list[dict[str, Any]] = []

    def evaluate(self) -> None:
        """Scores the images of `params["image_id"]`, and prints each metric."""
        references, predictions = (
            PTBTokenizer().tokenize({image: source.imgToAnns[image] for image in self.params["image_id"]})
            for source in (self.coco, self.cocoRes)
        )
        for metric, (overall, by_image) in zip(METRICS, measure(references, predictions, METRICS, meteor_files())):
            self.eval[metric] = overall
            for image, score in zip(references, by_image):
                self.imgToEval.setdefault(image, {"image_id": image})[metric] = score
            print(f"{metric}: {overall:.3f}")
        self.evalImgs = list(self.imgToEval.values())
