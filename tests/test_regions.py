"""Weight maps, and the boxes, masks and poses that they are made from."""

import io
import json
import pickle
from dataclasses import replace
from importlib.util import find_spec
from itertools import islice

import numpy as np
import pytest
from clips import footage_path, read_clip, real_clip, write_clip

from segcodec.codec import EncoderSettings, LiveEncoder, Regions, SegcodecError, VideoFormat, encode
from segcodec.codec.regions.poses import PARTS, read_poses, write_poses
from segcodec.codec.regions.weights import emphasis_of, with_emphasis

FORMAT = VideoFormat(128, 64)
FRAMES = real_clip(12, FORMAT)[1]
LEFT = np.array([[16, 1]])


def half_errors(shown):
    errors = [np.square(got[0] - wanted[0].astype(float)) for got, wanted in zip(shown, FRAMES, strict=True)]
    return np.reshape(errors, (len(shown), 64, 2, 64)).mean((1, 3))


def coded(weights, **fields):
    recon, settings = [], EncoderSettings(**{"preset": "fast", "threads": 1} | fields)
    size = encode(FRAMES, FORMAT, io.BytesIO(), settings, weights=weights, on_recon=recon.append).size
    return size, half_errors(recon)


@pytest.mark.parametrize("gop", ["random-access", "low-delay", "intra"])
def test_weights_move_quality_and_keep_the_rate(gop):
    (size, plain), (own_size, own) = (coded(weights, gop=gop) for weights in (None, LEFT))
    left, right = own.mean(0) / plain.mean(0)
    assert left < 0.8 and right > 1.5 and 0.7 < own_size / size < 1.3


def test_each_frame_has_its_own_map_and_even_ones_change_nothing():
    plain, own = coded(None, gop="intra")[1], coded([LEFT, LEFT[:, ::-1], None, 0 * LEFT] * 3, gop="intra")[1]
    assert own[0, 0] < plain[0, 0] and own[1, 0] > plain[1, 0]
    np.testing.assert_array_equal(own[2:4], plain[2:4])


def test_live_coding_takes_weights():
    encoder, shown = LiveEncoder(FORMAT, EncoderSettings(preset="fast", threads=1)), []
    for frame in FRAMES:
        encoder.encode(frame, weights=LEFT)
        shown.append(encoder.reconstruction)
    np.testing.assert_array_equal(half_errors(shown), coded(LEFT, gop="low-delay")[1])


def test_cells_at_a_ragged_edge_get_their_mean_and_it_travels_with_the_frame():
    format, weights = VideoFormat(17, 20, "400"), np.ones((20, 17))
    weights[16:18, 16] = 9
    emphasis = emphasis_of(weights, 0, format)
    np.testing.assert_allclose(emphasis, [[0.5, 0.5], [0.5, 2.5]])
    frame = with_emphasis((weights.astype(np.uint8),), 3, format, emphasis)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(frame)).emphasis, emphasis)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (-LEFT, "negative"),
        (LEFT * np.nan, "finite"),
        (np.ones(4), "2-D"),
        ([LEFT] * 5, "no weight map for frame 5"),
    ],
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises(SegcodecError, match=message):
        coded(weights)


def test_other_weights_are_not_resumed(tmp_path):
    job = FRAMES, FORMAT, tmp_path / "a.sgc", EncoderSettings(preset="fast", keyint=4)
    with pytest.raises(ZeroDivisionError):
        encode(*job, weights=LEFT, on_finish=lambda: 1 / 0)
    with pytest.raises(SegcodecError, match="input differs"):
        encode(*job, weights=LEFT[:, ::-1], resume=True)
    assert encode(*job, weights=LEFT, resume=True).frames == 12


def masks(regions, count=1, format=FORMAT, seek=0):
    return list(islice(regions.frames(format, seek), count))


def bounds(mask):
    rows, columns = np.nonzero(mask)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1] if len(rows) else None


def test_boxes_are_clipped_and_lie_on_the_picture_as_shown():
    regions = Regions(boxes=((-4, -2, 14, 22),))
    assert bounds(*masks(regions)) == [0, 0, 10, 20]
    # A quarter turn anticlockwise brings the top right corner to the top left.
    assert bounds(*masks(regions, format=replace(FORMAT, rotation=90))) == [108, 0, 128, 10]
    assert bounds(*masks(regions, format=replace(FORMAT, rotation=90, mirrored=True))) == [108, 54, 128, 64]


def test_a_mask_may_be_smaller_still_or_moving(tmp_path, caplog):
    small = VideoFormat(32, 16)
    frames = [tuple(np.full(shape, 128, np.uint8) for shape in small.plane_shapes) for _ in range(3)]
    for number, (luma, *_) in enumerate(frames):
        luma[:] = 16
        luma[2:6, number : number + 4] = 235
    moving = Regions(masks=(write_clip(tmp_path / "mask.y4m", small, frames),))
    assert list(map(bounds, masks(moving, 3, seek=1))) == [[4, 8, 20, 24], [8, 8, 24, 24], None]
    assert "has only 3 frames" in caplog.text
    write_clip(tmp_path / "mask%d.png", small, frames[:1])
    for mask in masks(Regions(masks=tuple(tmp_path.glob("*.png"))), 3, seek=5):
        assert bounds(mask) == [0, 8, 16, 24] and mask.max() == 1
    with pytest.raises(SegcodecError, match="not the shape"):
        masks(moving, format=VideoFormat(64, 64))


def points(*places, confidence=0.9):
    return [value for x, y in places for value in (x, y, confidence if x else 0)]


def square(x, y, side=20):
    return points((x, y), (x + side, y), (x, y + side), (x + side, y + side), (x + 1, y + 1), (0, 0))


def test_a_folder_of_poses_goes_by_number_and_holds_through_gaps(tmp_path):
    for number, people in (
        (9, [{"hand_left_keypoints_2d": square(10, 10)}]),
        (11, []),
        (12, [{"face_keypoints": square(60, 30)}]),
    ):
        text = json.dumps({"version": 1.3, "people": people})
        (tmp_path / f"take2_{number}_keypoints.json").write_text(text, "utf-8-sig")
    (tmp_path / "._take2_9_keypoints.json").write_text("macOS leaves these")
    found = list(map(bounds, masks(Regions(poses=tmp_path), 4)))
    assert found == [[7, 7, 33, 33], [7, 7, 33, 33], None, [57, 26, 83, 53]]


def test_the_body_places_parts_that_have_no_points(tmp_path):
    body = points((60, 10), (60, 24), (50, 24), (50, 40), (30, 40), (70, 24), (70, 40), (0, 0))
    blurred = points(*[(100, 50)] * 21, confidence=0.01)
    person = {"pose_keypoints_2d": body, "face_keypoints_2d": [], "hand_right_keypoints_2d": blurred}
    (tmp_path / "a.json").write_text(json.dumps({"people": [person]}))
    (mask,) = masks(Regions(poses=tmp_path / "a.json"))
    assert bounds(mask[:25]) == [54, 4, 66, 16] and bounds(mask[25:]) == [19, 10, 29, 20]


@pytest.mark.parametrize("name", ["folder", "all.json"])
def test_written_poses_read_back_at_any_size_and_are_replaced_only_if_asked(tmp_path, name):
    person, path = {part: np.reshape(square(20, 30), (-1, 3)) for part in PARTS}, tmp_path / name
    write_poses([[person]] * 3, (256, 128), path, "clip")
    with pytest.raises(SegcodecError, match="-y"):
        write_poses([[]], (256, 128), path, "clip")
    with pytest.raises(ZeroDivisionError):
        write_poses((1 / 0 for _ in "a"), (256, 128), path, "clip", overwrite=True)
    assert len(list(read_poses(path, (128, 64)))) == 3
    write_poses([[], [person]], (256, 128), path, "clip", overwrite=True)
    nobody, (found,) = read_poses(path, (128, 64))
    np.testing.assert_allclose(found["face"], person["face"] * (0.5, 0.5, 1))
    assert nobody == [] and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "no numbered .json"),
        ({"a_0.json": "{", "b_0.json": "{"}, "several videos"),
        ({"a_0.json": "{"}, "a_0.json: it is not JSON"),
        ({"a_0.json": "[]"}, "not as OpenPose"),
        ({"a_0.json": '{"people": [{"pose_keypoints_2d": [1, 2]}]}'}, "not as OpenPose"),
        ({"a_0.json": json.dumps({"people": [{"pose_keypoints_2d": [0.5] * 75}]})}, "keypoint_scale"),
    ],
)
def test_bad_poses_get_one_clear_error(tmp_path, files, message):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(SegcodecError, match=message):
        masks(Regions(poses=tmp_path))


def test_the_commands_weigh_and_score_regions(segcodec, tmp_path):
    write_clip(tmp_path / "in.y4m", FORMAT, FRAMES)
    (tmp_path / "a.json").write_text(json.dumps({"people": [{"face_keypoints_2d": square(70, 20, 30)}]}))
    regions, scores = ("--roi", "0,0,32,32", "--poses", "a.json"), []
    for options in ((), regions):
        segcodec(
            "encode", "in.y4m", "-yo", "a.sgc", "--preset", "fast", "--bitrate", 60, "--passes", 2, *options
        )
        scores.append(
            json.loads(segcodec("compare", "in.y4m", "a.sgc", "--metrics", "psnr", "--json", *regions).stdout)
        )
    assert (
        scores[1]["psnr_roi"] > scores[0]["psnr_roi"] + 1 and scores[1]["psnr_rest"] < scores[0]["psnr_rest"]
    )
    text = segcodec("compare", "in.y4m", "a.sgc", "--metrics", "psnr", "--roi", "0,0,64,64").stdout
    expected = 10 * np.log10(255**2 / half_errors(read_clip(tmp_path / "a.sgc")[1])).mean(0)
    assert "PSNR-ROI" in text and list(map(float, text.split()[-2:])) == pytest.approx(expected, abs=0.001)


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--roi 1,2,3", 2, "X,Y,W,H"),
        ("--roi 200,0,8,8", 1, "no part of the 128x64 picture"),
        ("--roi none.png", 1, "cannot read none.png"),
        ("--poses none", 1, "cannot read none"),
        ("--roi 0,0,8,8 --lossless", 1, "lossless"),
        ("--roi-weight 4", 2, "needs --roi"),
        ("--roi 0,0,8,8 --roi-weight nan", 1, "finite"),
    ],
)
def test_bad_options_are_refused(segcodec, tmp_path, options, status, message):
    write_clip(tmp_path / "in.y4m", FORMAT, FRAMES[:1])
    assert message in segcodec("encode", "in.y4m", "-o", "a.sgc", *options.split(), status=status).stderr
    assert [each.name for each in tmp_path.iterdir()] == ["in.y4m"]


@pytest.mark.skipif(not find_spec("mediapipe"), reason="needs the poses extra")
def test_mediapipe_finds_the_face_in_real_footage(segcodec, tmp_path):
    assert "in 3 of 3 frames" in segcodec("poses", footage_path(), "-o", "poses", "--frames", 3).stderr
    (person,), *_ = read_poses(tmp_path / "poses", (176, 144))
    assert [len(person[part]) for part in PARTS] == [25, 70, 21, 21]
    face, body = person["face"][:, :2], person["pose"][:, :2]
    # Two models agree on the nose and on each eye.
    assert np.abs(face[[30, 68, 69]] - body[[0, 15, 16]]).max() < 8
    assert face[68, 0] < face[69, 0] and face[19, 1] < face[68, 1] < face[51, 1] < face[8, 1]
