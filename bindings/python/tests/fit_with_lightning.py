"""Fits with Lightning on two CPU processes: fit_with_lightning.py SERIES STRATEGY OUT.

Each rank writes what it was given to OUT/RANK.json.
"""

import json
import sys
from pathlib import Path

import lightning
import torch

import ncfeed
from ncfeed.torch import Loader

QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}


class Recorder(lightning.LightningModule):
    """Notes the first step of each sample, by stage and epoch."""

    def __init__(self, out=None):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(()))
        self.out = out
        self.seen = {"train": {}, "validate": {}}

    def note(self, stage, batch):
        steps = batch.steps[:, 0]
        assert torch.equal(batch.data[:, 0, 0, 0, 0], 100.0 * steps)
        self.seen[stage].setdefault(self.current_epoch, []).extend(steps.tolist())

    def training_step(self, batch):
        self.note("train", batch)
        return self.weight * batch.data.mean()

    def validation_step(self, batch):
        if not self.trainer.sanity_checking:
            self.note("validate", batch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 1e-6)

    def on_train_end(self):
        if self.out:
            report = {stage: list(epochs.values()) for stage, epochs in self.seen.items()}
            report["len"] = self.trainer.num_training_batches
            report["threads"] = self.trainer.train_dataloader.batches.threads
            (self.out / f"{self.global_rank}.json").write_text(json.dumps(report))


if __name__ == "__main__":
    folder, strategy, out = sys.argv[1:]
    series = ncfeed.open(folder)
    training = Loader(series, batch_size=4, steps=range(24), shuffle=True, device="cpu")
    validation = Loader(series, batch_size=2, steps=range(24, 36), device="cpu")
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=2,
        strategy=strategy,
        max_epochs=3,
        enable_checkpointing=False,
        default_root_dir=out,
        **QUIET,
    )
    trainer.fit(Recorder(Path(out)), training, validation)
