"""Trains the models of train.py under Lightning.

python train_lightning.py data/storm --task downscale --devices 2
"""

import argparse
from collections.abc import Mapping

import lightning
import torch
from tasks import Network, add_arguments, loss_of, make_loader

import ncfeed
from ncfeed.torch import StackBatch


class Model(lightning.LightningModule):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def training_step(self, sample: Mapping[str, StackBatch]) -> torch.Tensor:
        loss = loss_of(self.network, sample)
        self.log("loss", loss, on_epoch=True, sync_dist=True, batch_size=len(sample["x"].data))
        return loss

    def on_train_epoch_end(self) -> None:
        self.print(f"epoch {self.current_epoch} loss {self.trainer.callback_metrics['loss']:.5f}")

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), 3e-3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser)
    parser.add_argument("--devices", type=int, default=1)
    args = parser.parse_args()

    series = ncfeed.open(args.paths)
    loader = make_loader(series, args, series.statistics(args.variables))
    torch.manual_seed(0)
    trainer = lightning.Trainer(
        devices=args.devices,
        max_epochs=args.epochs,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
    )
    trainer.fit(Model(Network(loader, args.width)), loader)


if __name__ == "__main__":
    main()
