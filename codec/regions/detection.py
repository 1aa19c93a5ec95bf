"""Finding a person's pose with MediaPipe, in the points that OpenPose would give."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from segcodec.codec.errors import SegcodecError
from segcodec.codec.regions.masks import as_shown
from segcodec.codec.regions.poses import Person
from segcodec.codec.video import Video
from segcodec.codec.video.rgb import to_rgb

# For each of BODY_25's points, those of MediaPipe's that it lies amid. MediaPipe has no small toes.
_BODY: tuple[list[int], ...] = (
    *([0], [11, 12]),  # nose, neck
    *([12], [14], [16], [11], [13], [15]),  # the right arm, and the left
    *([23, 24], [24], [26], [28], [23], [25], [27]),  # the hips' middle, the right leg, and the left
    *([5], [2], [8], [7]),  # eyes, ears
    *([31], [], [29], [32], [], [30]),  # the left foot, and the right
)
# For each of OpenPose's 70, the nearest of the face mesh.
_FACE = [
    *(127, 234, 93, 132, 58, 172, 150, 176, 152, 400, 379, 397, 288, 361, 323, 454, 356),  # jaw
    *(70, 63, 105, 66, 107, 336, 296, 334, 293, 300),  # brows
    *(168, 197, 5, 4, 98, 97, 2, 326, 327),  # nose
    *(33, 160, 158, 133, 153, 144, 362, 385, 387, 263, 373, 380),  # eyes
    *(61, 40, 37, 0, 267, 270, 291, 321, 314, 17, 84, 91, 78, 81, 13, 311, 308, 402, 14, 178),  # lips
    *(468, 473),  # pupils
]
_HAND = list(range(21))  # both number them alike
_VISIBLE = 0.5  # MediaPipe also guesses at points that are hidden or outside the picture


def detect_poses(video: Video) -> Iterator[list[Person]]:
    """For each frame, its most prominent person or nobody."""
    import mediapipe

    if not hasattr(mediapipe, "solutions"):
        raise SegcodecError(
            f"MediaPipe {mediapipe.__version__} comes without its models: pip install 'segcodec[poses]'"
        )
    # Smoothing would make the points lag behind quick hands.
    with mediapipe.solutions.holistic.Holistic(smooth_landmarks=False, refine_face_landmarks=True) as model:
        for frame in video:
            picture = np.ascontiguousarray(as_shown(to_rgb(frame, video.format), video.format))
            found = model.process(picture)
            yield [person_of(found, picture.shape[1], picture.shape[0])] if found.pose_landmarks else []


def person_of(found: Any, width: int, height: int) -> Person:
    def part(landmarks: Any, numbers: list[int]) -> np.ndarray:
        if not landmarks:
            return np.zeros((len(numbers), 3))
        return np.array([(each.x * width, each.y * height, 1) for each in landmarks.landmark])[numbers]

    seen = np.array(
        [(each.x * width, each.y * height, each.visibility) for each in found.pose_landmarks.landmark]
    )
    body = np.zeros((len(_BODY), 3))
    for point, numbers in zip(body, _BODY, strict=True):
        if numbers and seen[numbers, 2].min() >= _VISIBLE:
            point[:] = seen[numbers].mean(axis=0)
    return {
        "pose": body,
        "face": part(found.face_landmarks, _FACE),
        "hand_left": part(found.left_hand_landmarks, _HAND),
        "hand_right": part(found.right_hand_landmarks, _HAND),
    }
