"""Search for a learning rate and a size with Optuna, pruning weak trials. Give it labelled data and a new folder."""

import sys

import optuna

import longrnn


def main(data: str, out: str, trials: int = 12, steps: int = 400) -> optuna.Study:
    def objective(trial: optuna.Trial) -> float:
        def prune(row: dict) -> None:
            if "valid_loss" in row:
                trial.report(row["valid_loss"], row["step"])
                if trial.should_prune():
                    raise optuna.TrialPruned  # the run is saved, and `train` passes this on

        size = trial.suggest_categorical("hidden_size", [32, 64])
        settings = {"lr": trial.suggest_float("lr", 1e-4, 0.1, log=True), "hidden_size": size, "steps": steps}
        settings |= {"metric": "loss", "eval_every": steps // 8, "callbacks": [prune]}
        return longrnn.train(data, f"{out}/{trial.number}", quiet=True, **settings).scores["loss"]

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0), pruner=optuna.pruners.MedianPruner(2))
    study.optimize(objective, trials)
    return study


if __name__ == "__main__":
    print(main(sys.argv[1], sys.argv[2]).best_params)
