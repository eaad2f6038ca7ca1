import gc

import numpy as np
import pytest
import torch
from ignite.engine import Engine, Events, create_supervised_evaluator
from monai.data import DataLoader, MetaTensor
from monai.engines import SupervisedEvaluator
from monai.losses import DiceLoss
from monai.metrics import DiceMetric
from monai.networks import one_hot
from monai.transforms import AsDiscreted
from sklearn.metrics import f1_score

from monai_ext.errors import InputError
from monai_ext.handlers import WorstCasesHandler
from monai_ext.handlers._board.results import Result
from monai_ext.handlers._cases.case import Case
from monai_ext.visualize import Overlay
from tests.handlers.support import pictures, run, steps, texts

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def cases(seed, count=7, shape=(5, 6, 7)):
    """The image holds the logits, so that the network can be the identity."""
    random, found = np.random.default_rng(seed), []
    for number in range(count):
        label = random.integers(0, 3, shape)
        logits = np.moveaxis(np.eye(3)[label], -1, 0) * random.uniform(0, 3) + random.normal(size=(3, *shape))
        image = MetaTensor(logits.astype(np.float32), meta={"filename_or_obj": f"scan{number}.nii"})
        found.append({"image": image, "label": torch.tensor(label[None])})
    return found


def evaluate(data, handler, batch_size=3, **options):
    loader = DataLoader(data, batch_size=batch_size)
    SupervisedEvaluator("cpu", loader, torch.nn.Identity(), val_handlers=[handler], **options).run()
    return handler.cases


def dice(case):
    return f1_score(case["label"].flatten(), case["image"].argmax(0).flatten().numpy(), labels=[1, 2], average="macro")


def assert_lowest(found, scores, k):
    order = np.argsort(scores)[:k]
    assert [name for name, _ in found] == [f"scan{number}.nii" for number in order]
    np.testing.assert_allclose([score for _, score in found], np.take(scores, order), rtol=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_the_lowest_dice_scores_are_named_and_drawn(tmp_path, seed):
    data, k = cases(seed, shape=(5, 6, 7) if seed % 3 else (6, 7)), [1, 2, 9][seed % 3]
    discrete = AsDiscreted(["pred", "label"], argmax=(True, False), to_onehot=3)
    options = [{"decollate": False}, {}, {"postprocessing": discrete}][seed // 2]
    found = evaluate(data, WorstCasesHandler(k, log_dir=tmp_path), seed + 1, **options)
    assert_lowest(found, [dice(case) for case in data], k)
    assert texts(tmp_path)["worst/list"].splitlines() == [
        f"    {number}. {name}   Dice {score:.3f}" for number, (name, score) in enumerate(found, 1)
    ]
    worst = min(data, key=dice)
    title = f"{found[0][0]}   Dice {found[0][1]:.3f}"
    expected = Overlay(worst["image"], worst["label"], worst["image"], title=title).planes(
        through="error", size=256, text_size=34
    )
    assert list(steps(tmp_path)) == [f"worst/{number}" for number in range(1, min(k, 7) + 1)]
    np.testing.assert_array_equal(pictures(tmp_path)["worst/1"][0], expected)


def test_a_monai_metric_or_loss_serves_as_the_score_and_is_left_as_it_was(tmp_path):
    data, metric = cases(0), DiceMetric(include_background=False)
    discrete = AsDiscreted(["pred", "label"], argmax=(True, False), to_onehot=3)
    handler = WorstCasesHandler(3, score=metric, log_dir=tmp_path)
    assert_lowest(evaluate(data, handler, postprocessing=discrete), [dice(case) for case in data], 3)
    assert len(metric) == len(handler._score) == 0

    loss = DiceLoss(softmax=True, to_onehot_y=True)
    found = evaluate(data, WorstCasesHandler(3, score=loss, higher_is_better=False, log_dir=tmp_path))
    assert_lowest(
        [(name, -score) for name, score in found], [-float(loss(c["image"][None], c["label"][None])) for c in data], 3
    )


def test_a_key_serves_as_the_score_and_nan_is_worst(tmp_path):
    handler = WorstCasesHandler(3, score="hd95", higher_is_better=False, log_dir=tmp_path)
    output = {"pred": torch.zeros(4, 1, 4, 4), "hd95": [2.0, 9.0, np.nan, 1.0]}
    run([handler], output, [(torch.ones(4, 1, 4, 4), torch.ones(4, 1, 4, 4))])
    np.testing.assert_equal(handler.cases, [("case 2", np.nan), ("case 1", 9.0), ("case 0", 2.0)])


def test_overlapping_masks_are_scored_each_alone(tmp_path):
    label = torch.zeros(1, 2, 4, 10)
    label[:, 0, :, :4], label[:, 1, :, :2] = 1, 1
    handler = WorstCasesHandler(log_dir=tmp_path)
    run([handler], label[:, [0, 0]] * 8 - 4, [(label[:, :1], label)])
    assert handler.cases == [("case 0", pytest.approx((1 + 2 / 3) / 2))]


def test_an_empty_mask_that_is_predicted_empty_is_perfect(tmp_path):
    handler, label = WorstCasesHandler(log_dir=tmp_path), torch.zeros(2, 1, 4, 4)
    run([handler], one_hot(torch.stack([label[0], label[1] + 1]), 2), [(label, label)])
    assert handler.cases == [("case 1", 0.0), ("case 0", 1.0)]


def test_a_classifiers_worst_cases_give_the_true_class_least(tmp_path):
    images, labels = torch.randn(6, 1, 2, 2, generator=torch.Generator().manual_seed(0)), torch.arange(6) % 4
    engine, handler = (
        create_supervised_evaluator(torch.nn.Flatten()),
        WorstCasesHandler(2, class_names=list("abcd"), log_dir=tmp_path),
    )
    handler.attach(engine)
    engine.run([(images[:4], labels[:4]), (images[4:], labels[4:])])
    chances, order = images.flatten(1).softmax(1)[range(6), labels].sort()
    assert handler.cases == [(f"case {n}", pytest.approx(float(p))) for n, p in zip(order[:2], chances, strict=False)]
    assert f"true: {'abcd'[labels[order[0]]]} (p = {chances[0]:.3f}), predicted: " in texts(tmp_path)["worst/list"]


def test_only_k_cases_are_held_as_copies_and_each_epoch_starts_anew(tmp_path):
    image, label, held = torch.zeros(1, 1, 8, 8), torch.ones(1, 1, 8, 8), []

    def step(engine, number):
        image.fill_(number)
        prediction = torch.ones(64)
        prediction[:number] = 0
        return {"image": image, "label": label, "pred": prediction.reshape(1, 1, 8, 8)}

    def living():
        return {id(each): each for each in gc.get_objects() if type(each) is Case}

    of_other_tests = living()
    engine, handler = Engine(step), WorstCasesHandler(2, log_dir=tmp_path, interval=2)
    handler.attach(engine)

    @engine.on(Events.ITERATION_COMPLETED(once=41))
    def look():
        gc.collect()
        held.extend(each.image.values.max() for key, each in living().items() if key not in of_other_tests)

    engine.run([*range(40), 0])
    assert sorted(held) == [38, 39]
    engine.run([0] * 41)
    assert handler.cases == [("case 0", 1.0), ("case 1", 1.0)]
    assert steps(tmp_path) == {"worst/1": [2], "worst/2": [2]}


def test_a_name_stays_text(tmp_path):
    name = "<b>*a*</b>\n# $x$.nii"
    batch = {"image": torch.ones(1, 1, 4, 4), "label": torch.ones(1, 1, 4, 4), "filename_or_obj": [name]}
    run([WorstCasesHandler(log_dir=tmp_path)], batch["label"], [batch])
    assert texts(tmp_path)["worst/list"] == "    1. <b>*a*</b>\\n# $x$.nii   Dice 1.000"


def test_wrong_input_is_named(tmp_path):
    with pytest.raises(InputError, match="k must be a whole number of at least 1, not 0"):
        WorstCasesHandler(0, log_dir=tmp_path)
    with pytest.warns(UserWarning, match="no prediction or no label; pass an output_transform") as caught:
        run([WorstCasesHandler(log_dir=tmp_path)], 0.5, epochs=2)
    assert len(caught) == 1


def test_a_lone_logit_between_0_and_1_is_read_like_the_rest_of_its_batch(tmp_path):
    handler, logits = WorstCasesHandler(log_dir=tmp_path), torch.tensor([[0.1], [-0.5]])
    run([handler], logits, [(torch.ones(2, 1, 4, 4), torch.tensor([1, 1]))])
    assert handler.cases == [(f"case {row}", pytest.approx(float(logits[row].sigmoid()))) for row in (1, 0)]


def test_of_stacked_heads_the_first_is_scored(tmp_path):
    case, handler = cases(0)[0], WorstCasesHandler(log_dir=tmp_path)
    heads = torch.stack([case["image"], -2 * case["image"]])[None]
    run([handler], heads, [(torch.ones(1, 1, 5, 6, 7), case["label"][None])])
    assert handler.cases == [("case 0", pytest.approx(dice(case)))]


def test_a_continuous_target_is_ranked_by_its_mean_absolute_error(tmp_path):
    target, handler = (
        torch.rand(2, 1, 8, 8, generator=torch.Generator().manual_seed(0)),
        WorstCasesHandler(log_dir=tmp_path),
    )
    run([handler], target + torch.tensor([0.25, -0.5]).reshape(2, 1, 1, 1), [(target, target)])
    assert handler.cases == [("case 1", pytest.approx(-0.5)), ("case 0", pytest.approx(-0.25))]


def test_a_terminated_epoch_is_summed_up_as_far_as_it_came(tmp_path):
    def step(engine, batch):
        engine.terminate()
        return batch[1]

    engine, handler = Engine(step), WorstCasesHandler(log_dir=tmp_path)
    handler.attach(engine)
    engine.run([(torch.ones(1, 1, 4, 4),) * 2] * 3)
    assert (handler.cases, steps(tmp_path)) == ([("case 0", 1.0)], {"worst/1": [1]})


@pytest.mark.parametrize(
    ("output", "label", "message"),
    [
        (torch.ones(1, 1, 4, 5), torch.ones(1, 1, 4, 4), r"prediction has shape \(1, 4, 5\) and the label \(1, 4, 4\)"),
        (torch.ones(1, 2), torch.tensor([2]), "the label is 2, but the prediction has 2 classes"),
        (torch.ones(3, 2), torch.tensor([1]), "3 predictions for 1 labels"),
    ],
)
def test_a_prediction_that_does_not_fit_its_label_is_named(tmp_path, output, label, message):
    with pytest.warns(UserWarning, match=message):
        run([WorstCasesHandler(log_dir=tmp_path)], output, [(torch.ones(1, 1, 4, 4), label)])


def test_a_label_is_brought_to_the_predictions_device(tmp_path):
    handler = WorstCasesHandler(
        score=lambda prediction, label: float(prediction.device == label.device), log_dir=tmp_path
    )
    result = Result("a", 0, None, torch.ones(1, 4), torch.ones(1, 4, device="meta"))
    assert handler._score_case(result, None, None)[0] == 1
