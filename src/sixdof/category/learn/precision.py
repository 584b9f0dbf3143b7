"""Half precision where the hardware has it, which makes training several times faster."""

import torch


def mixed_precision(device: torch.device) -> torch.autocast:
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        features = torch.cpu.get_capabilities().items()
        native = any(has for name, has in features if name.endswith("bf16"))
    return torch.autocast(device.type, torch.bfloat16, enabled=native)
