"""A Vulkan driver such as MoltenVK, which the loader hides unless it is asked for drivers of the portability subset."""

import json
import platform
from pathlib import Path

NUMBERS = "pipeline numbers() -> (dst: i32[3]) { dst[i] = i * 2; }"


def test_the_loader_is_asked_for_it(weft, absent):
    lavapipe = Path(f"/usr/share/vulkan/icd.d/lvp_icd.{platform.machine()}.json")
    if not lavapipe.exists():
        absent("this needs lavapipe")
    driver = json.loads(lavapipe.read_text())["ICD"] | {"is_portability_driver": True}
    weft.write("layered.json", json.dumps({"file_format_version": "1.0.1", "ICD": driver}))
    only = dict.fromkeys(("VK_ICD_FILENAMES", "VK_DRIVER_FILES"), str(weft.folder / "layered.json"))
    assert weft.compute(NUMBERS, {}, device="vulkan", env=only)["dst"].tolist() == [0, 2, 4]


def test_its_extension_is_enabled(weft, pose):
    pose(portability_subset=1)
    done = weft("run", weft.write("p.weft", NUMBERS), "dst=dst.npy", "--device", "vulkan")
    assert "posing: portability subset" in done.stderr
