import multiprocessing
import random
import runpy
import shutil

import mcnoc
import pytest
from pycocotools.coco import COCO

WORDS = "A an the dog's dogs cat, sofa couch runs running sits on in near (red) two 1/2 field. Grass!"


def captions(seed, count):
    rng = random.Random(seed)
    return {
        image: [{"caption": " ".join(rng.choices(WORDS.split(), k=rng.randint(4, 12)))} for _ in range(count)]
        for image in rng.sample(range(60), 60)
    }


REFERENCES = captions(0, 5)
PREDICTIONS = captions(1, 1)

SCRIPT = """
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor.meteor import Meteor
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

gts, res = PTBTokenizer().tokenize(references), PTBTokenizer().tokenize(predictions)
scores = {}
for scorer in [Bleu(4), Meteor(), Rouge(), Cider()]:
    score, by_image = scorer.compute_score(gts, res)
    scores[scorer.method()] = [*score, *sum(by_image, [])] if isinstance(score, list) else [score, *by_image]
"""


def run(path, script):
    path.write_text(script)
    return runpy.run_path(str(path), {"references": REFERENCES, "predictions": PREDICTIONS})


def texts(images):
    return {image: [own["caption"] for own in said] for image, said in images.items()}


@pytest.mark.skipif(not shutil.which("java"), reason="pycocoevalcap itself needs Java")
def test_a_script_gives_the_scores_of_pycocoevalcap_with_only_its_imports_changed(tmp_path):
    theirs = run(tmp_path / "theirs.py", SCRIPT)
    ours = run(tmp_path / "ours.py", SCRIPT.replace("from pycoco", "from mcnoc.pycoco"))
    assert ours["gts"] == theirs["gts"] and list(ours["scores"]) == list(theirs["scores"])
    for method, figures in theirs["scores"].items():
        assert ours["scores"][method] == pytest.approx(figures, abs=1e-4), method


def test_score_and_cocoevalcap_agree(capsys):
    from mcnoc.pycocoevalcap.eval import COCOEvalCap

    coco = COCO()
    rows = [own | {"image_id": image} for image, said in REFERENCES.items() for own in said]
    coco.dataset = {
        "info": {},
        "images": [{"id": image} for image in REFERENCES],
        "annotations": [row | {"id": number} for number, row in enumerate(rows)],
    }
    coco.createIndex()
    results = coco.loadRes([said[0] | {"image_id": image} for image, said in PREDICTIONS.items()])
    evaluation = COCOEvalCap(coco, results)
    evaluation.evaluate()

    scores = mcnoc.score(texts(REFERENCES), texts(PREDICTIONS), meteor=True)
    assert scores.overall == pytest.approx({key: 100 * value for key, value in evaluation.eval.items()})
    assert scores.by_image[7]["CIDEr"] == pytest.approx(100 * evaluation.imgToEval[7]["CIDEr"])
    assert len(evaluation.evalImgs) == 60 and "CIDEr: 0." in capsys.readouterr().out


def test_lists_serve_too_and_an_image_without_its_pair_is_named():
    assert mcnoc.score([["A red kite."], "two dogs"], ["a red kite", "a cat"])["ROUGE_L"] == 50
    assert mcnoc.tokenise("A dog's bowl.") == ["a", "dog", "'s", "bowl"]
    with pytest.raises(mcnoc.McnocError, match="image '1' has 1 predictions and 0 references"):
        mcnoc.score({1: ["a cat"]}, {"1": "a cat"})
    with pytest.raises(mcnoc.McnocError, match="1 predictions and 2 sets"):
        mcnoc.score([["a"], ["b"]], ["a"])


def test_rouge_takes_doubled_spaces_and_line_breaks_as_pycocoevalcap_does():
    from mcnoc.pycocoevalcap.rouge.rouge import Rouge
    from pycocoevalcap.rouge.rouge import Rouge as Official

    references = {1: ["a  red kite", "a kite\nin the sky "], 2: ["two\tdogs", ""], 3: ["a cat"]}
    predictions = {1: ["a red  kite in the sky"], 2: [""], 3: [" a cat\n"]}
    ours, official = (scorer.compute_score(references, predictions)[1] for scorer in [Rouge(), Official()])
    assert list(ours) == pytest.approx(list(official))


def test_a_forked_worker_scores_after_its_parent_has():
    arguments = texts(REFERENCES), texts(PREDICTIONS)
    expected = mcnoc.score(*arguments)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(mcnoc.score, arguments).get(timeout=60) == expected
