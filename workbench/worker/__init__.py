"""A warm child process that can be called, timed out, killed and replaced. It knows nothing of CUDA."""

from workbench.worker.child import emit, in_worker, listening, retire, time_limit
from workbench.worker.output import captured
from workbench.worker.parent import (
    OUTSIDE_SIGNALS,
    Cancelled,
    Worker,
    WorkerDied,
    WorkerMemoryError,
    WorkerTimeout,
    cancellable,
    check_cancelled,
)
