"""The zoo's experiment, with settings that are checked and never ignored."""

import inspect
import pkgutil
import re
import shutil
import tempfile
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path
from pprint import pprint
from statistics import mean
from typing import Any

import optuna
from rl_zoo3.exp_manager import ExperimentManager
from rl_zoo3.utils import ALGOS
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from sb3_treegen.zoo import studies
from sb3_treegen.zoo.algorithms import ALGORITHMS, FIXED
from sb3_treegen.zoo.files import ConfigError, entry_for, read_config, shipped
from sb3_treegen.zoo.settings import SCHEDULES, checked

_EVALUATIONS = 10  # in a trial


class Manager(ExperimentManager):
    """Differs from the zoo's own only where that would crash on a setting, drop one, or lose data."""

    def __init__(self, *args: Any, config: str | None = None, **kwargs: Any) -> None:
        super().__init__(*args, config=config, **kwargs)  # type: ignore[misc]
        self._is_ours = self.algo in ALGORITHMS
        if config and not Path(config).exists() and shipped(config).is_file():
            self.config = str(shipped(config))
        if self._is_ours:
            self.config = self.config if config else str(shipped(f"{self.algo}.yml"))
            self.device = "cpu" if self.device == "auto" else self.device
            self.save_replay_buffer = (
                True  # it holds the env steps, and training cannot go on well without it
            )
            self.n_evaluations = self.n_evaluations or _EVALUATIONS
        if self.continue_training and self.optimize_hyperparameters:
            raise ConfigError("--optimize trains new agents, so it cannot take --trained-agent.")

    def read_hyperparameters(self) -> tuple[dict[str, Any], dict[str, Any]]:
        print(f"Loading hyperparameters from: {self.config}")
        entries, algorithm = read_config(self.config), ALGOS[self.algo]
        fallback = "atari" if self._is_atari and "atari" in entries else "default"
        entry = entry_for(entries, self.env_name.gym_id, fallback, self.config)
        flags: dict[str, Any] = {"env_kwargs": self.env_kwargs} if self.env_kwargs else {}
        flags |= {"n_timesteps": self.n_timesteps} if self.n_timesteps > 0 else {}
        settings = checked(
            {**entry, **self._trial_settings(), **(self.custom_hyperparams or {}), **flags}, algorithm
        )
        if not self._is_ours:  # ours choose by the space
            settings.setdefault("policy", "MlpPolicy")
        steps = inspect.signature(algorithm.learn).parameters["total_timesteps"].default
        if settings.setdefault("n_timesteps", steps) is inspect.Parameter.empty:
            raise ConfigError(
                f"{algorithm.__name__} needs n_timesteps, in {self.config} or as --n-timesteps."
            )

        # The zoo's evaluation and its record_video see only those that were flags.
        self.args.env_kwargs = settings.get("env_kwargs")
        self.eval_env_kwargs = self._eval_env_kwargs_args or settings.get("env_kwargs", {})
        pprint(settings)
        return settings, OrderedDict(sorted(settings.items()))

    def _trial_settings(self) -> dict[str, Any]:
        if self.trial_id is None:
            return {}
        if not self.storage or not self.study_name:
            raise ConfigError("--trial-id needs --storage and --study-name.")
        try:
            return self.load_trial(self.storage, self.study_name, self.trial_id)
        except (KeyError, IndexError) as error:
            raise ConfigError(
                f"There is no study {self.study_name!r} with a trial {self.trial_id}."
            ) from error

    @staticmethod
    def _preprocess_schedules(hyperparams: dict[str, Any]) -> dict[str, Any]:
        plain = {
            key: hyperparams[key] for key in SCHEDULES if isinstance(hyperparams.get(key), str | float | int)
        }
        return hyperparams | ExperimentManager._preprocess_schedules(plain)

    def _preprocess_hyperparams(self, hyperparams: dict[str, Any]) -> tuple[Any, Any, Any, Any]:
        try:
            settings, env_wrapper, callbacks, vec_env_wrapper = super()._preprocess_hyperparams(hyperparams)
            if settings.get("policy_kwargs"):
                settings["policy_kwargs"] = {
                    key: _resolved(key, x) for key, x in settings["policy_kwargs"].items()
                }
        except (SyntaxError, NameError, ImportError, AttributeError) as error:
            code = f" in {error.text.strip()!r}" if isinstance(error, SyntaxError) and error.text else ""
            raise ConfigError(f"A setting names Python code that cannot be loaded: {error}{code}") from error
        return settings, env_wrapper, callbacks, vec_env_wrapper

    def setup_experiment(self) -> tuple[BaseAlgorithm, dict[str, Any]] | None:
        """Leave no folder without an agent, since ``enjoy`` would take it for the latest run."""
        if self.optimize_hyperparameters:
            with tempfile.TemporaryDirectory() as self.save_path:
                self.params_path = self.save_path
                return super().setup_experiment()
        is_new = not Path(self.save_path).exists()
        try:
            return super().setup_experiment()
        except BaseException:
            if is_new:
                shutil.rmtree(self.save_path, ignore_errors=True)
            raise

    def _load_pretrained_agent(self, hyperparams: dict[str, Any], env: VecEnv) -> BaseAlgorithm:
        wanted = hyperparams.get("policy_kwargs")
        hyperparams.setdefault("policy", None)  # the zoo deletes it
        model = super()._load_pretrained_agent(hyperparams, env)
        if self._is_ours and wanted and wanted != model.policy_kwargs:
            raise ConfigError(
                f"The trained agent has policy_kwargs={model.policy_kwargs}, which cannot change."
            )
        return model

    def objective(self, trial: optuna.Trial) -> float:
        """Ours score the mean of all evaluations, since most trials end alike and differ in how soon."""
        if not self._is_ours:
            return super().objective(trial)
        trial.set_user_attr(FIXED, sorted(self.custom_hyperparams or ()))
        super().objective(trial)
        return mean(trial.study.get_trials(deepcopy=False)[trial.number].intermediate_values.values())

    def hyperparameters_optimization(self) -> None:
        if self.storage and not self.storage.endswith(".log"):
            study = optuna.create_study(
                storage=studies.open_storage(self.storage),
                sampler=self._create_sampler(self.sampler),
                pruner=self._create_pruner(self.pruner),
                study_name=self.study_name,
                direction="maximize",
                load_if_exists=True,
            )
            with suppress(KeyboardInterrupt):
                if self.max_total_trials is None:
                    study.optimize(self.objective, self.n_trials, n_jobs=self.n_jobs, gc_after_trial=True)
                else:
                    studies.finish(study, self.objective, self.max_total_trials, self.n_jobs)
            self.study_name, self.max_total_trials = study.study_name, 0  # the zoo has only to report
        super().hyperparameters_optimization()


def _resolved(key: str, value: Any) -> Any:
    """A class that YAML could only name, as in ``activation_fn: nn.Tanh``."""
    if not isinstance(value, str) or not key.endswith(("_fn", "_class")):
        return value
    return pkgutil.resolve_name(re.sub(r"^nn\.", "torch.nn.", re.sub(r"^th\.", "torch.", value)))
