"""A PyTorch training loop of your own, on whichever network the grid names."""

from dataclasses import dataclass

import torch

import bnnbench


@dataclass
class RobustNetwork:
    """One network that predicts the mean and the scale of a Student-t distribution."""

    df: float = 5.0
    weight_decay: float = 1.0

    reads = ("architecture", "training")  # of the grid's settings
    uses_gpu = True

    def _distribution(self, x):
        mean, raw = self.network(x).unbind(1)
        return torch.distributions.StudentT(self.df, mean, torch.nn.functional.softplus(raw) + 1e-3)

    def _tensor(self, values):
        return torch.as_tensor(values, dtype=torch.float32, device=self.device)

    def fit(self, x, y, context):
        self.device, self.network = context.device, context.network(outputs=2)
        x, y, training = self._tensor(x), self._tensor(y), context.training
        optimizer = torch.optim.AdamW(
            self.network.parameters(), training.learning_rate, weight_decay=self.weight_decay
        )
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, training.epochs)
        for epoch in range(training.epochs):
            for rows in torch.randperm(len(y)).split(training.batch_size):  # already seeded
                loss = -self._distribution(x[rows]).log_prob(y[rows]).mean()
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
            schedule.step()
            context.progress(epoch + 1, training.epochs, loss.item())

    @torch.no_grad()
    def predict(self, x):
        self.network.eval()
        found = self._distribution(self._tensor(x))
        return bnnbench.StudentT(found.loc, found.scale, self.df)

    def state(self):
        return self.network.state_dict()

    def restore(self, state, context):
        self.device, self.network = context.device, context.network(outputs=2)
        self.network.load_state_dict({name: torch.tensor(array) for name, array in state.items()})
