"""The kind `data=images`, which also serves every other data set of pixels."""

import io
import re
import statistics
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from common.data.encoding import Encoding
from common.data.index import RowIndex
from common.data.listing import list_rows
from common.data.problems import Problems
from common.data.profile import Draft, Profile
from common.data.rows import Rows, map_array
from common.data.spreadsheet import write_csv
from common.errors import count, short_list
from common.files import replacing
from common.kinds.arrays.kind import Standardise, pace_of_a_head
from common.kinds.base import Augmentation, FileKind, OnnxInputs, Preprocessing, Preview
from common.kinds.image.augmentation import ShiftAndFlip, distort_colours
from common.kinds.image.decoding import IMAGES, from_pixels, load_image
from common.kinds.image.files import decode_all
from common.kinds.image.index import holds_images, profile_images
from common.kinds.image.inputs import read_images
from common.kinds.image.ranges import draft_pixel_range
from common.kinds.image.remarks import range_text, remark_messages
from common.linear.solver import is_quickly_solved
from common.settings import DataSettings

_LARGEST_STORED_SIDE = 224
_BACKBONE_FEATURES = 768
_MOST_ROWS_SOLVED = 5 * _BACKBONE_FEATURES
"""With fewer rows for each feature, a head that is not cross-fitted memorises wrong labels before they show."""
_PREVIEW_SIDE, _LOSSLESS_SIDE, _COARSE_SIDE = 256, 64, 8
_PIXEL_NOISE = 96  # a standard deviation, of 255


class StandardiseChannels(Standardise):
    """Also puts the channels first."""

    def forward(self, rows: Tensor) -> Tensor:
        # Spread over a whole image, because an innermost loop over three channels is not vectorised.
        mean, std = (each.expand(rows.shape[1:]).contiguous() for each in (self.mean, self.std))
        return rows.to(torch.float32, copy=True).sub_(mean).div_(std).permute(0, 3, 1, 2)


class ImageKind(FileKind):
    name, noun, needed_keys, is_one_file = "images", "folder of images", ("image_size",), False
    claims, profile = staticmethod(holds_images), staticmethod(profile_images)
    read_inputs = staticmethod(read_images)

    def describes(self, encoding: Encoding) -> bool:
        return len(encoding.input_shape) == 3

    def encoding(self, data: DataSettings) -> Encoding:
        side = data.image_size or 0
        return Encoding.model_validate({"input_shape": (side, side, 3), "pixel_range": data.pixel_range})

    def index(self, path: Path, data: DataSettings, site: str, problems: Problems) -> RowIndex:
        return list_rows(path, data, site, problems, IMAGES)

    def load(self, index: RowIndex, data: DataSettings, labels: np.ndarray) -> tuple[Rows, dict[int, str]]:
        assert index.folder
        shape, pixel_range = (encoding := self.encoding(data)).input_shape, encoding.pixel_range
        cache, faults, remarks = decode_all(index.folder, index.files or [], shape, pixel_range)
        for kind, message in remark_messages(remarks * (labels >= 0), index.ids.tolist(), pixel_range).items():
            index.problems.warn(kind, f"{index.folder} has {message}")
        return Rows(map_array(cache), np.arange(len(labels)), labels, cache), faults

    def check(self, rows: Rows, ids: Sequence[str], encoding: Encoding, problems: Problems) -> None:
        images = (image for block in rows.blocks() for image in block.inputs)
        if blank := [name for name, image in zip(ids, images, strict=True) if image.min() == image.max()]:
            problems.warn(
                "blank_image",
                f"{count(len(blank), 'image')} with a single shade of grey, black or white after decoding: "
                f"{short_list(blank)}. Remove them if they are empty; if not, check data.pixel_range.",
            )

    def draft_data(self, sites: Sequence[Profile], draft: Draft) -> None:
        typical = statistics.median_high(site.image_size or _LARGEST_STORED_SIDE for site in sites)
        draft.data["image_size"] = min(max(typical, 8), _LARGEST_STORED_SIDE)
        draft_pixel_range(sites, draft)

    def draft_model(self, rows: int, data: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any], bool]:
        model = {"name": "transformers", "backbone": "facebook/dinov2-small", "frozen": True}
        classes = len(data["classes"])
        return (
            model,
            pace_of_a_head(classes),
            rows <= _MOST_ROWS_SOLVED and is_quickly_solved(_BACKBONE_FEATURES, classes),
        )

    def guesses(self, data: Mapping[str, Any]) -> dict[str, str]:
        guesses = {"Data": f"images, kept at {data['image_size']} pixels a side"}
        if (values := data.get("pixel_range")) == "per_image":
            guesses["Pixel range"] = "each image's own, where it has more than 8 bits"
        elif values:
            guesses["Pixel range"] = f"{range_text(values)} from black to white, in all images of more than 8 bits"
        return guesses

    def preprocessing(self, encoding: Encoding) -> Preprocessing:
        return StandardiseChannels(encoding.input_shape)

    def standardised(self, encoding: Encoding) -> list[bool]:
        """A backbone scales the pixels itself."""
        return [encoding.backbone is None] * encoding.input_shape[2]

    def image_side(self, encoding: Encoding) -> int:
        return min(encoding.input_shape[:2])

    def coarsen(self, inputs: Tensor, encoding: Encoding) -> Tensor:
        thumbnails = nn.functional.adaptive_avg_pool2d(inputs, _COARSE_SIDE).flatten(1)
        return thumbnails / 255 if encoding.backbone else thumbnails

    def augmentation(self, max_shift: int) -> Augmentation:
        return ShiftAndFlip(max_shift)

    def distort(self, rows: Tensor, preprocess: Preprocessing, noise: float) -> Tensor:
        return preprocess(distort_colours(rows))

    def damage(self, rows: np.ndarray, encoding: Encoding, rate: float, rng: np.random.Generator) -> np.ndarray:
        """Add Gaussian noise to a share of the images."""
        damaged = rng.random(len(rows)) < rate
        for row in np.flatnonzero(damaged):
            rows[row] = np.clip(rows[row] + rng.normal(0, _PIXEL_NOISE, rows.shape[1:]), 0, 255)
        return damaged

    def previews(
        self, rows: Rows, ids: Sequence[str], encoding: Encoding, source: Path | None, data: DataSettings, site: str
    ) -> list[Preview]:
        """Prefer the file, which is sharper than what the model saw and has its true proportions."""
        previews = []
        for name, position in zip(ids, rows.positions.tolist(), strict=True):
            image, encoded = from_pixels(rows.store[position]), io.BytesIO()
            if source:
                with suppress(Exception):
                    image = load_image(source / name, _PREVIEW_SIDE, encoding.pixel_range)[0]
            image.thumbnail((_PREVIEW_SIDE, _PREVIEW_SIDE))
            image.save(encoded, "PNG" if max(image.size) <= _LOSSLESS_SIDE else "JPEG", quality=85, compress_level=1)
            previews.append(Preview(picture=encoded.getvalue()))
        return previews

    def onnx_inputs(self, encoding: Encoding, scaling: Mapping[str, Tensor], rows_name: str) -> OnnxInputs:
        from onnx import TensorProto, helper

        shape, resizing = (
            encoding.input_shape,
            dict[str, Any](mode="linear", antialias=1, exclude_outside=1, axes=[2, 3]),
        )
        inputs = [helper.make_tensor_value_info("images", TensorProto.UINT8, ["batch", "height", "width", shape[2]])]
        nodes = [
            helper.make_node("Cast", ["images"], ["fedlnl/pixels"], to=TensorProto.FLOAT),
            helper.make_node("Transpose", ["fedlnl/pixels"], ["fedlnl/planes"], perm=[0, 3, 1, 2]),
            helper.make_node("Resize", ["fedlnl/planes", "", "", "fedlnl/size"], ["fedlnl/resized"], **resizing),
            helper.make_node("Transpose", ["fedlnl/resized"], [rows_name], perm=[0, 2, 3, 1]),
        ]
        sample = np.random.default_rng(0).integers(256, size=(5, *shape), dtype=np.uint8)
        return OnnxInputs(inputs, nodes, {"fedlnl/size": np.array(shape[:2])}, sample.astype("f"), {"images": sample})

    def write_rows(self, stem: Path, rows: Rows, classes: Sequence[str], encoding: Encoding) -> tuple[Path, list[str]]:
        """Use class folders, unless some class's name cannot be a folder's."""
        as_folders, ids = all(re.fullmatch(r"\w([\w -]*\w)?", name) for name in classes), []
        labels = [classes[label] for label in rows.labels.tolist()]
        for number, (position, label) in enumerate(zip(rows.positions.tolist(), labels, strict=True)):
            ids.append(f"{label if as_folders else 'images'}/{number:06}.png")
            (stem / ids[-1]).parent.mkdir(parents=True, exist_ok=True)
            with replacing(stem / ids[-1], durable=False, private=True) as scratch:
                from_pixels(rows.store[position]).save(scratch, "PNG")
        if not as_folders:
            write_csv(stem / "labels.csv", [("file", "label"), *zip(ids, labels, strict=True)])
        return stem, ids

    def written_settings(self, encoding: Encoding) -> dict[str, Any]:
        return {"name": self.name, "image_size": max(8, *encoding.input_shape[:2])}
