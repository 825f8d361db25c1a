"""The device on which PyTorch does its parts."""

import torch

from tests.gpu_check.driver.session import Session, UnavailableError
from tests.gpu_check.workloads import REHEARSAL


def choose_device(session: Session) -> torch.device:
    """A rehearsal may use the CPU, which still tries the calls against the installed versions."""
    session.fact("PyTorch", f"{torch.__version__}, cuDNN {torch.backends.cudnn.version()}")
    torch.set_grad_enabled(False)
    if not session.bundle.emulated and torch.cuda.is_available():
        return torch.device("cuda")
    if session.workloads == REHEARSAL:
        return torch.device("cpu")
    raise UnavailableError("PyTorch cannot use the GPU")
