import json
from dataclasses import dataclass

import numpy as np
import pytest


@dataclass
class Importer:
    """`weft import`, and what follows it, on model.wfb."""

    weft: object

    def __call__(self, model, *flags, **options):
        """Takes a file's path or bytes, and returns its first entry as `weft inspect` describes it."""
        self.weft("import", self.file(model), "-o", "model.wfb", *flags, **options)
        return self.entries()[0]

    def file(self, model):
        return self.weft.write("model.bin", model) if isinstance(model, bytes) else model

    def entries(self, *flags):
        return json.loads(self.weft("inspect", "model.wfb", "--json", *flags).stdout)["entries"]

    def refuses(self, model, *flags, **options):
        message = self.weft.refuses("import", self.file(model), "-o", "refused.wfb", *flags, **options)
        assert not (self.weft.folder / "refused.wfb").exists()
        return message

    def run(self, *inputs, outputs=1, flags=()):
        words = [f"input{i}={self.weft.write(f'input{i}.npy', values)}" for i, values in enumerate(inputs)]
        words += [f"output{i}=output{i}.npy" for i in range(outputs)]
        self.weft("run", "model.wfb", *words, "--device", "ethosu-sim", *flags)
        results = [np.load(self.weft.folder / f"output{i}.npy") for i in range(outputs)]
        return results[0] if outputs == 1 else results


@pytest.fixture
def importer(weft):
    return Importer(weft)


@pytest.fixture
def load(weft, absent):
    """Imports a model. Vela runs in this process, since it takes far longer to start than to compile these."""
    try:
        from ethosu.vela import vela
    except ImportError:
        absent("no Vela")

    def compile_and_import(model, target, *flags):
        source = weft.folder / weft.write("model.tflite", model)
        vela.main([str(source), "--accelerator-config", target, "--output-dir", str(weft.folder), *flags])
        weft("import", "model_vela.tflite", "-o", "model.wfb")

    return compile_and_import
