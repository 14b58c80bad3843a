"""One Optuna study among workers, any of which may die."""

import time
import warnings
from collections.abc import Callable

import optuna
from optuna.storages import RDBStorage, fail_stale_trials
from optuna.study import MaxTrialsCallback
from optuna.trial import TrialState
from sqlalchemy.exc import DBAPIError

_HEARTBEAT, _GRACE = 5, 30  # seconds between a worker's signs of life, and until it counts as dead
_FINISHED = TrialState.COMPLETE, TrialState.PRUNED
_ATTEMPTS = 5


def open_storage(url: str) -> RDBStorage:
    """Workers that start together race to create an empty database's tables, and the losers try again."""
    warnings.filterwarnings("ignore", ".*(heartbeat|stale)", optuna.exceptions.ExperimentalWarning)
    for _ in range(_ATTEMPTS - 1):
        try:
            return RDBStorage(url, heartbeat_interval=_HEARTBEAT, grace_period=_GRACE)
        except DBAPIError:
            time.sleep(1)
    return RDBStorage(url, heartbeat_interval=_HEARTBEAT, grace_period=_GRACE)


def finish(study: optuna.Study, objective: Callable[[optuna.Trial], float], total: int, n_jobs: int) -> None:
    """Work until ``total`` trials have finished. A dead worker's trial fails, and is replaced."""
    taken = *_FINISHED, TrialState.RUNNING
    while (finished := len(study.get_trials(False, _FINISHED))) < total:
        fail_stale_trials(study)
        if len(study.get_trials(False, taken)) < total:
            callback = MaxTrialsCallback(total, taken)
            study.optimize(objective, n_jobs=n_jobs, callbacks=[callback], gc_after_trial=True)
        else:
            print(f"{finished} of {total} trials have finished. Waiting for the other workers.", flush=True)
            time.sleep(_HEARTBEAT)
