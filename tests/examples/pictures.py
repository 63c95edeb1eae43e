"""Draws the images for the checks of `classify`. As a script, it prints what timm sees in them.

python tests/examples/pictures.py > tests/data/resnet.json
"""

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

MODEL = "timm/resnet18.a1_in1k"

# Changes to the model's `pretrained_cfg`, each tried on the first image.
SETTINGS: list[dict[str, Any]] = [
    {"input_size": [3, 96, 96], "interpolation": "bilinear", "crop_pct": 0.8, "mean": [0.5, 0.4, 0.3]},
    {"input_size": [3, 65, 130], "std": [0.2, 0.3, 0.4]},
    {"input_size": [3, 100, 70], "crop_mode": "squash"},
]


def scene(width: int, height: int) -> Image.Image:
    """A ball on a chequered floor under a sky, which looks different when turned or mirrored."""
    y, x = np.mgrid[:height, :width] / min(width, height)
    x, y = x - x.mean() + 0.5, y - y.mean() + 0.5
    sky = np.stack([90 + 150 * y, 140 + 100 * y, 250 - 20 * x], -1)
    floor = np.where(
        (np.floor(8 * x + 3 * y) + np.floor(12 * y))[..., None] % 2, [30, 90, 40], [235, 230, 190]
    )
    distance = np.hypot(x - 0.4, y - 0.55)[..., None]
    pixels = np.where(y[..., None] < 0.45, sky, floor)
    pixels = np.where(distance < 0.22, np.array([250, 120, 40]) * (1 - 2 * distance), pixels)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def draw(folder: Path) -> list[Path]:
    """Files as cameras, editors and browsers save them."""
    plain, paths = scene(320, 250), []

    def save(name: str, image: Image.Image, **options: Any) -> None:
        paths.append(folder / name)
        image.save(paths[-1], **options)

    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    faded = plain.copy()
    faded.putalpha(Image.linear_gradient("L").rotate(90).resize(plain.size))
    save("plain.png", plain)
    save("large.bmp", scene(601, 777))
    save("turned.jpg", plain.transpose(Image.Transpose.ROTATE_90), exif=exif, quality=90)
    save("grey.jpg", plain.convert("L"), progressive=True)
    save("cmyk.jpg", plain.convert("CMYK"))
    save("alpha.png", faded)
    save("deep.png", Image.fromarray(np.asarray(plain.convert("L")).astype(np.uint16) * 257))
    save("palette.gif", plain.convert("P", dither=Image.Dither.NONE))
    save("really_webp.jpg", plain, format="WEBP", lossless=True)
    save("tiny.png", scene(2, 3))
    save("long.png", scene(3000, 20))
    return paths


def stripes(folder: Path, count: int) -> None:
    """A subfolder of striped images for each of two directions."""
    rng, (y, x) = np.random.default_rng(0), np.mgrid[:64, :64]
    for name, position in [("level", y), ("upright ä", x)]:
        (folder / name).mkdir(parents=True)
        for number in range(count):
            wave = np.sin(position * rng.uniform(0.4, 0.9) + rng.uniform(0, 7))[..., None]
            pixels = 128 + wave * rng.uniform(50, 100, 3) + rng.uniform(-25, 25, (64, 64, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(folder / name / f"{number}.png")


def as_shown(path: Path) -> Image.Image:
    """What a viewer shows. Pillow's own conversion would drop the alpha, and clip 16 bits to 8."""
    image = ImageOps.exif_transpose(Image.open(path))
    if image.mode == "I;16":
        image = Image.fromarray((np.asarray(image) // 257).astype(np.uint8))
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")


def main() -> None:
    import timm

    model = timm.create_model(f"hf-hub:{MODEL}", pretrained=True).eval()

    def best(path: Path, changes: dict[str, Any]) -> dict[int, float]:
        config = timm.data.resolve_data_config(pretrained_cfg=model.pretrained_cfg | changes)
        image = timm.data.create_transform(**config)(as_shown(path))
        chances, classes = model(image[None])[0].softmax(0).topk(5)
        return {number: round(chance, 6) for number, chance in zip(classes.tolist(), chances.tolist())}

    with tempfile.TemporaryDirectory() as folder:
        paths = draw(Path(folder))
        files = {path.name: best(path, {}) for path in paths}
        settings = [best(paths[0], changes) for changes in SETTINGS]
    print(json.dumps({"files": files, "settings": settings}, indent=1))


if __name__ == "__main__":
    main()
